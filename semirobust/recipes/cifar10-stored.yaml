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
  epochs: 30
  rate: 0.002
  batch_size: 256
  balance: 0
  augment: {warp: 0, light: 0, mirror: 0.5, shift: 0.125}
robust: {epochs: 30, rate: 0.003, batch_size: 256, balance: 0, augment: {warp: 0, light: 0, mirror: 0.5}}
trials: {count: 3, epochs: 8, rate: 0.001, batch_size: 256, balance: 0}
protocol:
  stored: pgd:eps=8/255,step=0.1,steps=100,random_start=false
  attack: strong:eps=2.0928/255
  validation: pgd:eps=2.0928/255,steps=10
  limit: 1000
analysis: {gamma: 0}
evaluation:
  attacks: ["strong:eps=2.0928/255"]
  limit: 1000
