# The baseline without knowledge: one compact network, trained with PGD.
study: classifier
data:
  name: gtsrb
main:
  network: compact
  contrast: true
  epochs: 14
  objective: pgd
  adversary: {eps: 8/255, steps: 2}
  balance: 0.5
  augment: {warp: 0.1, light: 0.3, erase: 0.25}
