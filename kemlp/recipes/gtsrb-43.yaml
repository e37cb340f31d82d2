# All 43 classes of GTSRB: kemlp/gtsrb with their rules, on a short schedule.
extends: kemlp/gtsrb
data:
  classes: all
rules: signs-43
main:
  width: 24
  epochs: 6
sensors:
  widths: {border: 12, content: 24, centre: 32}
  epochs: 10
  batch_size: 128
  rate: 0.008
  joint: 12
  adversary: {eps: 9/255}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 1000
