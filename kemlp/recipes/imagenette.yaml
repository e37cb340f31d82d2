# Imagenette, with sensors on a pretrained backbone. It needs the timm extra.
# The backbone was trained on ImageNet, which holds most of Imagenette's test images, so its figures are optimistic.
study: kemlp
data:
  name: imagenette
  size: 96
rules: imagenette
main:
  network: timm:resnet18.a1_in1k
  epochs: 2
  rate: 0.001
  batch_size: 64
  augment: &augment {shift: 0.08, mirror: 0.5}
sensors:
  network: timm:resnet18.a1_in1k
  epochs: 4
  rate: 0.001
  batch_size: 64
  permissive_bias: 2
  preventative_bias: 2
  joint: 8
  adversary: {eps: 2/255, steps: 1}
  augment: *augment
graph:
  eps: 2/255
theory:
  attack: pgd:eps=2/255,steps=10
  limit: 250
evaluation:
  attacks: [clean, "strong:eps=2/255"]
  limit: 250
