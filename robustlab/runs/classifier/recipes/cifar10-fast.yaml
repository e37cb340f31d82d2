# A robust CIFAR-10 model for two CPU cores: a small residual network, one attack step, a bounded loss and Muon.
study: classifier
data:
  name: cifar10
main:
  network: compact-resnet
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  objective: fast
  adversary: {eps: 9.5/255, steps: 3, ramp: 0.05}  # the three steps only check on the single one
  noise: 0.5
  smoothing: 0.03
  gce: 0.7
  epochs: 24
  batch_size: 256
  optimizer: muon
  rate: 0.006
  weight_decay: 0.12
  average: 0.995
  validation: pgd:eps=8/255,steps=5,loss=margin
  augment: {shift: 0.03, mirror: 0.5}
evaluation:
  attacks: [clean, "strong:eps=8/255"]
  limit: 2000
