# The all-rounder: kemlp/gtsrb with sensors that read faint signs, and with its own sensors abstaining on those.
extends: kemlp/gtsrb
rules: signs-detail
sensors:
  epochs: 32
  widths: {border: 12, centre: 32, detail: 20, hue: 20}
  view_attacks:
    detail: relative-pgd:eps=0.6,steps=1
    hue: relative-pgd:eps=0.6,steps=1
  abstain: {border: 1.5/255, content: 1.5/255, centre: 1.5/255}
graph:
  least: {border: 2, content: 2, centre: 2, detail: 2.5, hue: 3.5}
