# TRADES with adversarial weight perturbation, as in Wu, Xia and Wang (2020). For a GPU.
# Published with --main.network wrn-34-10, without extra data: 85.36% clean and 56.17% under AutoAttack.
# ResNet-18 reaches about 51.6%.
extends: classifier/cifar10-pgd
main:
  mean: [0]
  std: [1]
  objective: trades
  trades_weight: 6
  perturbation: 0.005
  perturbation_from: 0.05
