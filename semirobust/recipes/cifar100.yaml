# semirobust/cifar10 on CIFAR-100.
extends: semirobust/cifar10
data:
  name: cifar100
normal:
  mean: [0.5071, 0.4865, 0.4409]
  std: [0.2673, 0.2564, 0.2762]
analysis: {rho: 10000}
