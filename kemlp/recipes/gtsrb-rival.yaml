# One network with kemlp/gtsrb-robust's training time, attack, optimiser and augmentation, and no knowledge.
extends: kemlp/gtsrb-pgd
main:
  width: 48
  epochs: 24
  optimizer: muon
  rate: 0.008
  weight_decay: 0.1
  adversary: {eps: 10/255}
  augment: {warp: 0.07, light: 0.2}
