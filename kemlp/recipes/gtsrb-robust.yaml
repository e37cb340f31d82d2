# kemlp/gtsrb made for an attacker who sees all of it. Nearly every image that such an attacker breaks is dark, so
# training darkens many, keeps to the eps that they can bear, and adds a view that normalises the symbol by itself.
extends: kemlp/gtsrb
rules: signs-robust
sensors:
  widths: {border: 16, content: 24, centre: 32}
  epochs: 16
  optimizer: muon
  rate: 0.008
  balance: 0.25
  joint: 12
  adversary: {eps: 8/255, steps: 3}
  augment: {dim: 0.4}
