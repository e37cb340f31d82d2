# A robust front on new data. --front names the trained model, such as a run of classifier/cifar10-fast.
study: semirobust-transfer
data:
  name: cifar100
back: 3
main:
  objective: fast
  adversary: {eps: 9.5/255, steps: 3, ramp: 0}
  noise: 0.5
  smoothing: 0.03
  epochs: 3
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
