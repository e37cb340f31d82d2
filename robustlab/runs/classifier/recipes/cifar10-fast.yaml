# A robust CIFAR-10 model for two CPU cores: a small residual network, one attack step, Muon and weight averaging.
study: classifier
data:
  name: cifar10
main:
  network: compact-resnet
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  objective: fast
  adversary: {eps: 9.5/255, steps: 3, ramp: 0.1}  # the three steps only check on the single one
  noise: 1
  smoothing: 0.1
  epochs: 44
  batch_size: 256
  optimizer: muon
  rate: 0.006
  weight_decay: 0.15
  average: 0.997
  validation: pgd:eps=8/255,steps=5,loss=margin
  augment: {shift: 0.0625, mirror: 0.5}
evaluation:
  attacks: [clean, "strong:eps=8/255"]
  limit: 2000
