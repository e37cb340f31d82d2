# The supplement's full schedule and stored protocol. For a GPU.
extends: semirobust/cifar10-stored
backs: [4]
normal: {augment: {shift: 0.125}, optimizer: sgd, weight_decay: 0.0005, batch_size: 512, epochs: 200, rate: 0.1, decay: tenfold, drops: [0.3, 0.6, 0.8]}
robust: {augment: {shift: 0.125}, optimizer: sgd, weight_decay: 0.0005, batch_size: 512, epochs: 120, rate: 0.01, decay: tenfold, drops: [0.3333, 0.6667]}
trials: {optimizer: sgd, weight_decay: 0.0005, batch_size: 512, epochs: 20, rate: 0.01, decay: constant, count: 10, tolerance: 0}
protocol: {stored: "pgd:eps=8/255,step=0.1,steps=100,random_start=false", limit: 1000}
analysis: {linear: 20000, features: 8192}
evaluation:
  attacks: [clean]
  limit: null
