# CIFAR-10 with everyday knowledge: animal or vehicle, wings, wheels and so on. Every sensor sees the whole image.
study: kemlp
data:
  name: cifar10
rules: cifar10
main:
  network: compact
  epochs: 3
  optimizer: muon
  batch_size: 256
  augment: &augment {mirror: 0.5}
sensors:
  network: compact
  epochs: 7
  optimizer: muon
  weight_decay: 0.1
  batch_size: 256
  permissive_bias: 2
  preventative_bias: 2
  joint: 8
  adversary: {eps: 10/255, steps: 1}
  augment: *augment
graph:
  beta: 0.8
  eps: 8/255
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 1000
