# The honest protocol at a CPU's budget: a narrower classifier/cifar10-fast, and one short trial for each back.
study: semirobust
data:
  name: cifar10
backs: [5, 3]
choose: validation
normal:
  network: compact-resnet
  width: 72
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  epochs: 1
  batch_size: 256
  optimizer: muon
  augment: {mirror: 0.5}
robust: &fast
  objective: fast
  adversary: {eps: 9/255, steps: 3, ramp: 0.05}
  noise: 0.5
  smoothing: 0.03
  gce: 0.7
  epochs: 16
  batch_size: 256
  optimizer: muon
  rate: 0.007
  weight_decay: 0.12
  average: 0.99
  keep: last
  augment: {shift: 0.03, mirror: 0.5}
trials:
  <<: *fast
  adversary: {eps: 9/255, steps: 3, ramp: 0}
  tolerance: 0
  count: 1
  epochs: 4
  keep: best
protocol:
  limit: 2000
  validation: pgd:eps=8/255,steps=10,loss=margin
  validation_limit: 2000
analysis: {rho: 2000, linear: 10000, gamma: 250, features: 2048}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 2000
