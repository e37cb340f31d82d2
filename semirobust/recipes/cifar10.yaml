# The honest protocol at a CPU's budget: a compact network, single-step training attacks, three short trials.
study: semirobust
data:
  name: cifar10
backs: [3, 2]
normal:
  network: compact
  width: 48
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  epochs: 2
  batch_size: 256
  augment: &augment {mirror: 0.5}
robust:
  objective: pgd
  adversary: {eps: 10/255, steps: 1}
  epochs: 20
  keep: last
  batch_size: 256
  weight_decay: 0.15
  augment: *augment
trials:
  objective: pgd
  adversary: {eps: 10/255, steps: 1, ramp: 0}
  count: 3
  epochs: 3
  batch_size: 256
  weight_decay: 0.15
  augment: *augment
protocol:
  limit: 2000
  validation: pgd:eps=8/255,steps=10,loss=margin
  validation_limit: 2000
analysis: {rho: 2000, linear: 10000, gamma: 250, features: 2048}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 2000
