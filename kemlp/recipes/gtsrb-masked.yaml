# One network for double masking, with kemlp/gtsrb-certified's training time and augmentation, and no knowledge.
study: classifier
data:
  name: gtsrb
main:
  network: compact
  width: 48
  contrast: true
  objective: cutout
  epochs: 70
  optimizer: muon
  balance: 1
  augment: {warp: 0.12, light: 0.3, blur: 1, tone: 0.7}
evaluation:
  attacks: [clean, "certify-patch:size=5", "certify-patch:size=7"]
  limit: 1000
