# One network with kemlp/gtsrb-robust's training time, attacks, optimiser and augmentation, and no knowledge.
extends: kemlp/gtsrb-pgd
main:
  width: 64
  epochs: 56
  optimizer: muon
  rate: 0.008
  weight_decay: 0.1
  attack: ["pgd:eps=10/255,steps=2", "relative-pgd:eps=0.6,steps=1"]
  keep: last
  augment: {warp: 0.07, light: 0.2}
