# The paper's method at a CPU's budget: its rules, GrabCut views, plain training and hard votes, on compact networks.
study: kemlp
data:
  name: gtsrb
rules: signs-paper
main:
  network: compact
  epochs: 10
  balance: 0.5
  augment: {warp: 0.1, light: 0.3}
defence:
  balance: 0.5
  augment: {warp: 0.1, light: 0.3}
sensors:
  views: grabcut
  network: compact
  limit: 6000
  epochs: 30
  balance: 0.5
  augment: {warp: 0.1}
graph:
  hard: true
  beta: 0.8
evaluation:
  battery: costly
