# kemlp/gtsrb with a third view and Muon.
extends: kemlp/gtsrb
rules: signs-robust
sensors:
  widths: {border: 12, content: 24, centre: 32}
  epochs: 20
  optimizer: muon
  rate: 0.008
