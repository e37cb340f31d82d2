# The paper's 19 full networks, split and schedule. For a GPU.
study: kemlp
data:
  name: gtsrb
  split: paper
rules: signs-paper
main: &schedule
  network: gtsrb-cnn
  steps: 50000
  batch_size: 200
  optimizer: sgd
  rate: 0.01
  weight_decay: 0.0001
  decay: constant
  balance: 0
  augment: {warp: 0.1}
defence:  # used with --defence.name; DOA has 5,000 steps in the paper
  steps: 3000
  batch_size: 200
  optimizer: sgd
  rate: 0.01
  weight_decay: 0.0001
  decay: constant
  balance: 0
  attack_steps: 40
  keep: last
  augment: {warp: 0.1}
sensors:
  <<: *schedule
  views: grabcut
  shared: false
  digit_reader: true
  balance: 1
graph:
  hard: true
  beta: 0.8
evaluation:
  battery: costly
