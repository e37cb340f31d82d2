# All 43 classes of GTSRB: kemlp/gtsrb with a third view, narrower trunks, Muon and a short schedule.
extends: kemlp/gtsrb
data:
  classes: all
rules: signs-43
main:
  width: 24
  epochs: 6
  optimizer: muon
sensors:
  widths: {border: 12, content: 24, centre: 32}
  epochs: 10
  optimizer: muon
  rate: 0.008
  joint: 12
  adversary: {eps: 9/255}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 1000
