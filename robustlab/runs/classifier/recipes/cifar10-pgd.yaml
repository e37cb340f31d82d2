# PGD training as in Rice, Wong and Kolter (2020). For a GPU.
# Published with --main.network wrn-34-20, without extra data: 85.34% clean and 53.42% under AutoAttack.
# ResNet-18 reaches about 48.7%.
# Switch with --data.name cifar100, --main.adversary.norm l2 or --main.network wrn-34-10.
study: classifier
data:
  name: cifar10
  val_share: 0.02
main:
  network: preact-resnet18
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  objective: pgd
  adversary: {steps: 10, ramp: 0}  # steps of a quarter of eps, which is 8/255, or 0.5 in L2
  epochs: 200
  batch_size: 128
  optimizer: sgd
  rate: 0.1
  weight_decay: 0.0005
  decay: tenfold
  drops: [0.5, 0.75]
  augment: {shift: 0.125, mirror: 0.5}
trainer:
  precision: 32-true  # as published; auto is faster
evaluation:
  attacks: [clean, strong]  # in the adversary's norm, at its eps
