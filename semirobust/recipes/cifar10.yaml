# The honest protocol at a CPU's budget: classifier/cifar10-fast's network and training, and one trial for each back.
study: semirobust
data:
  name: cifar10
backs: [3, 4]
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
  epochs: 44
  batch_size: 256
  optimizer: muon
  weight_decay: 0.15
  average: 0.997
  validation: pgd:eps=8/255,steps=5,loss=margin
  augment: {shift: 0.0625, mirror: 0.5}
trials:
  <<: *adversarial
  count: 1
  epochs: 8
  weight_decay: 0.05
  average: 0
  tolerance: 0
protocol:
  limit: 2000
  validation: pgd:eps=8/255,steps=5,loss=margin
  validation_limit: 2000
analysis: {rho: 2000, linear: 10000, gamma: 250, features: 2048}
trainer:
  precision: auto
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 2000
