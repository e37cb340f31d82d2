# Our design on 12-class GTSRB: differentiable views, one adversarially trained trunk for each, and a soft graph.
study: kemlp
data:
  name: gtsrb
rules: signs-robust
main:
  network: compact
  width: 16
  contrast: true
  epochs: 12
  smoothing: 0.1
  balance: 0.5
  augment: {warp: 0.07, light: 0.2, erase: 0.25}
defence:
  balance: 0.5
  augment: {warp: 0.1, light: 0.3}
sensors:
  views: radial
  network: compact
  width: 24
  epochs: 20
  optimizer: muon
  rate: 0.008
  weight_decay: 0.1
  permissive_bias: 8
  preventative_bias: 2
  joint: 4
  adversary: {eps: 10/255, steps: 2}
  balance: 0.5
  augment: {warp: 0.07, light: 0.2, erase: 0.25}
graph:
  beta: 0.8
  eps: 8/255
