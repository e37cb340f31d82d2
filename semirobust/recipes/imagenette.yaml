# semirobust/cifar10 on Imagenette at 64 pixels.
extends: semirobust/cifar10
data:
  name: imagenette
  size: 64
normal:
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  epochs: 8
