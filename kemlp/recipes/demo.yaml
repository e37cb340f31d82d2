# A small kemlp/gtsrb on drawn signs. It needs no download, and its figures are synthetic.
extends: kemlp/gtsrb
data:
  name: drawn-signs
rules: signs
main:
  epochs: 6
sensors:
  width: 16
  epochs: 10
  optimizer: adamw
  rate: 0.006
  adversary: {eps: 8/255}
trainer:
  precision: 32-true
evaluation:
  limit: 240
