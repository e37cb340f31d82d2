# The honest protocol at a CPU's budget: a compact network, single-step training attacks, three short trials.
study: semirobust
data:
  name: cifar10
backs: [3]
normal:
  network: compact
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  epochs: 3
  balance: 0
  augment: &augment {warp: 0, light: 0, mirror: 0.5, shift: 0.0625}
robust:
  objective: pgd
  adversary: {eps: 8/255, steps: 1}
  epochs: 30
  balance: 0
  augment: *augment
trials:
  objective: pgd
  adversary: {eps: 8/255, steps: 1, ramp: 0}
  count: 3
  epochs: 3
  balance: 0
  augment: *augment
protocol:
  limit: 2000
analysis: {rho: 2000, linear: 10000, gamma: 250, features: 2048}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 2000
