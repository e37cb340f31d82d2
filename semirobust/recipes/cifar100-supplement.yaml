# semirobust/cifar10-supplement on CIFAR-100.
extends: semirobust/cifar10-supplement
data:
  name: cifar100
normal:
  mean: [0.5071, 0.4865, 0.4409]
  std: [0.2673, 0.2564, 0.2762]
protocol:
  attack: strong:eps=2.2096/255
  validation: pgd:eps=2.2096/255,steps=10
