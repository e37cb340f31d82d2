# A small kemlp/gtsrb on drawn signs. It needs no download, and its figures are synthetic.
extends: kemlp/gtsrb
data:
  name: drawn-signs
  train_size: 3600
  val_size: 120
rules: signs
main:
  epochs: 3
  optimizer: muon
sensors:
  width: 16
  epochs: 5
  batch_size: 64
  adversary: {eps: 8/255, steps: 1}
evaluation:
  limit: 96
