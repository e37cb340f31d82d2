# The honest protocol at a CPU's budget: a shorter classifier/cifar10-fast, and one short trial for each back.
study: semirobust
data:
  name: cifar10
backs: [3]
choose: validation
normal:
  network: compact-resnet
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  epochs: 1
  batch_size: 256
  optimizer: muon
  augment: {mirror: 0.5}
robust: &adversarial
  objective: fast
  adversary: {eps: 9.5/255, steps: 3, ramp: 0}
  noise: 1
  smoothing: 0.1
  epochs: 20
  batch_size: 256
  optimizer: muon
  weight_decay: 0.15
  keep: last
  augment: {mirror: 0.5}
trials:
  <<: *adversarial
  count: 1
  epochs: 5
  tolerance: 0
protocol:
  limit: 2000
  validation: pgd:eps=8/255,steps=5,loss=margin
  validation_limit: 2000
analysis: {rho: 1000, linear: 0, gamma: 0, features: 2048}
trainer:
  precision: auto
evaluation:
  attacks: [clean]
