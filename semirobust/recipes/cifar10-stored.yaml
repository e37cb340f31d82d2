# The supplement's protocol on a short schedule: AlexNet, and PGD made once on the normal model and stored.
# That is a transfer attack, at about 2/255 in pixels, so the white-box figure at that radius stands beside each result.
study: semirobust
data:
  name: cifar10
backs: [4, 1]
normal:
  network: alexnet
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2471, 0.2435, 0.2616]
  epochs: 5
  optimizer: muon
  rate: 0.003
  batch_size: 256
  augment: &augment {mirror: 0.5}
robust: {epochs: 5, optimizer: muon, rate: 0.003, batch_size: 256, augment: *augment}
trials: {count: 1, epochs: 2, optimizer: muon, rate: 0.002, batch_size: 256}
protocol:
  stored: pgd:eps=8/255,step=0.1,steps=10,random_start=false  # the supplement's has 100 steps
  attack: strong:eps=2.0928/255
  validation: pgd:eps=2.0928/255,steps=10
  limit: 500
analysis: {gamma: 0, linear: 10000, features: 2048}
evaluation:
  attacks: ["strong:eps=2.0928/255"]
  limit: 500
