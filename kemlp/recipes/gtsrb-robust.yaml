# kemlp/gtsrb with a third view, wider trunks, Muon, and a longer schedule.
extends: kemlp/gtsrb
rules: signs-robust
sensors:
  widths: {border: 16, content: 40, centre: 48}
  epochs: 50
  optimizer: muon
  rate: 0.008
