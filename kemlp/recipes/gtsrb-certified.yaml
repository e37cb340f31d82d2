# Local sensors, whose answers come with a proof against patches.
study: kemlp-certified
data:
  name: gtsrb
rules: signs
main:
  network: compact
  width: 16
  contrast: true
  epochs: 8
  optimizer: muon
  smoothing: 0.1
  balance: 1
  augment: &augment {warp: 0.12, light: 0.3, blur: 1, tone: 0.7}
sensors:
  patch: 7
  epochs: 50
  optimizer: muon
  rate: 0.02
  weight_decay: 0.01
  balance: 1
  augment: *augment
graph:
  main_weight: 0
  rarity: 0.6
evaluation:
  battery: patches
