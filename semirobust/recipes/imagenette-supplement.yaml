# The supplement's Imagenette setting: torchvision's ImageNet weights with a new last layer. For a GPU.
extends: semirobust/cifar10-supplement
data:
  name: imagenette
normal:
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  start_from: torchvision
  last_layer_only: true
  epochs: 60
  rate: 0.01
  batch_size: 32
robust: {batch_size: 32}
trials: {batch_size: 32}
protocol:
  attack: strong:eps=1.832/255
  validation: pgd:eps=1.832/255,steps=10
