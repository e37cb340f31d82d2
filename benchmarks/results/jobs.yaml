# By part, the commands behind the manual's tables. See Job in jobs.py. A job comes after those whose runs it reads.
kemlp:
  gtsrb: {command: python train.py kemlp/gtsrb --data.root DATA/gtsrb, alone: true}
  gtsrb-1: python train.py kemlp/gtsrb --data.root DATA/gtsrb --seed 1
  gtsrb-2: python train.py kemlp/gtsrb --data.root DATA/gtsrb --seed 2
  gtsrb-pgd: python train.py kemlp/gtsrb-pgd --data.root DATA/gtsrb

ablation:
  no-main: >-
    python train.py kemlp/gtsrb --data.root DATA/gtsrb --seed 1 --sensors.reuse RUNS/gtsrb-1 --graph.beta 1
    --evaluation.attacks [strong:eps=8/255] --evaluation.limit 1000
  no-fit: >-
    python train.py kemlp/gtsrb --data.root DATA/gtsrb --seed 1 --sensors.reuse RUNS/gtsrb-1 --graph.fit false
    --evaluation.attacks [strong:eps=8/255] --evaluation.limit 1000

all-rounder:
  robust: python train.py kemlp/gtsrb-robust --data.root DATA/gtsrb
  robust-diverse: python evaluate.py RUNS/robust --battery diverse --limit 200
  pgd-diverse: python evaluate.py RUNS/gtsrb-pgd --battery diverse --limit 200
  robust-paper: python evaluate.py RUNS/robust --battery kemlp-paper --limit 500

certificates:
  certified: {command: python train.py kemlp/gtsrb-certified --data.root DATA/gtsrb, keep: [per_class]}
  masked: python train.py kemlp/gtsrb-masked --data.root DATA/gtsrb
  certified-1000: python evaluate.py RUNS/certified --attack certify-patch:size=5 --attack certify-patch:size=7 --limit 1000
  certified-linf: python evaluate.py RUNS/certified --attack strong:eps=4/255,8/255 --limit 100
  gaussian: >-
    python train.py kemlp/gtsrb-pgd --data.root DATA/gtsrb --main.objective gaussian --main.width 8 --main.epochs 8
    --main.contrast false --evaluation.attacks [clean]
  smoothing: >-
    python evaluate.py RUNS/gaussian --attack certify-smoothing:sigma=0.25,eps=0.5
    --attack certify-smoothing:sigma=0.25,eps=0.5,early=false --limit 100
  lisa: >-
    python train.py kemlp/gtsrb-certified --data.name gtsrb-lisa --data.root DATA/gtsrb --data.lisa_root DATA/lisa
    --sensors.epochs 20 --main.epochs 3 --evaluation.attacks [clean]
  stickers: >-
    python evaluate.py RUNS/lisa --images DATA/stop-signs --label Stop --attack sticker --attack optimised-sticker
    --attack certify-patch:sticker=true

papers-method:
  grabcut: {command: python train.py kemlp/gtsrb-grabcut --data.root DATA/gtsrb, alone: true}

other-classes:
  gtsrb-43: python train.py kemlp/gtsrb-43 --data.root DATA/gtsrb-43
  kemlp-cifar10: python train.py kemlp/cifar10 --data.root DATA/cifar10

cifar:
  cifar10-fast: {command: python train.py classifier/cifar10-fast --data.root DATA/cifar10, alone: true}
  subnetwork:
    alone: true
    command: python train.py semirobust/cifar10 --data.root DATA/cifar10 --analysis.linear 0 --analysis.gamma 0
    keep: [Accuracy on test images, Training time, Trials, Rho by layer]
  transfer: python train.py semirobust/transfer --front RUNS/cifar10-fast --data.root DATA/cifar100 --evaluation.limit 1000
  cifar100: >-
    python train.py classifier/cifar10-fast --data.name cifar100 --data.root DATA/cifar100 --main.epochs 2 --main.gce 0
    --evaluation.limit 1000

peers:
  peers-pipeline: {command: python -m benchmarks.verdicts RUNS/gtsrb-1 --limit 100 --compare strong, alone: true}
  peers-compact: {command: python -m benchmarks.verdicts RUNS/gtsrb-pgd --limit 100 --compare strong pgd-1000 pgd-10, alone: true}
  peers-mnist:
    command: >-
      python -m benchmarks.verdicts DATA/mnist.pt --trust --network lenet --mean 0 --std 1 --images DATA/mnist --data.size 28
      --data.channels 1 --eps 0.3 --limit 100 --compare strong pgd-10
    alone: true
  peers-resnet20:
    command: >-
      python -m benchmarks.verdicts DATA/resnet20.th --trust --network resnet20 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225
      --images DATA/cifar10/test --eps 0.5/255 --limit 200 --compare pgd-10
    alone: true
  peers-resnet18:
    command: >-
      python -m benchmarks.verdicts timm:resnet18.a1_in1k --data.name imagenette --data.root DATA/imagenette
      --eps 0.25/255 --limit 100 --compare pgd-10
    alone: true
  training-compact: {command: python -m benchmarks.pgd_training RUNS/gtsrb-pgd --limit 2560, alone: true}
  training-resnet20:
    command: >-
      python -m benchmarks.pgd_training DATA/resnet20.th --trust --network resnet20 --mean 0.485 0.456 0.406
      --std 0.229 0.224 0.225 --images DATA/cifar10/test --limit 512
    alone: true
  training-resnet18:
    command: >-
      python -m benchmarks.pgd_training timm:resnet18.a1_in1k --data.name imagenette --data.root DATA/imagenette
      --limit 32 --batch 16
    alone: true

precision:
  precision-pipeline: python -m benchmarks.verdicts RUNS/gtsrb-1 --limit 500 --compare fp32
  precision-compact: python -m benchmarks.verdicts RUNS/gtsrb-pgd --limit 1500 --compare fp32
  precision-least: python -m benchmarks.verdicts RUNS/gtsrb-pgd --limit 500 --eps 0.5/255 --compare fp32
  precision-gaussian: python -m benchmarks.verdicts RUNS/gaussian --limit 1000 --eps 2/255 --compare fp32
  precision-resnet20: >-
    python -m benchmarks.verdicts DATA/resnet20.th --trust --network resnet20 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225
    --images DATA/cifar10/test --eps 0.5/255 --limit 400 --compare fp32

attacks:
  defences: python -m benchmarks.defences
  distances-resnet20:
    command: >-
      python -m benchmarks.distances DATA/resnet20.th --trust --network resnet20 --mean 0.485 0.456 0.406 --std 0.229 0.224 0.225
      --images DATA/cifar10/test --limit 60 --radii 0.25/255 0.5/255 1/255
    alone: true
  distances-mnist:
    command: >-
      python -m benchmarks.distances DATA/mnist.pt --trust --network lenet --mean 0 --std 1 --images DATA/mnist --data.size 28
      --data.channels 1 --limit 100 --radii 0.1 0.2 0.3
    alone: true

speed:
  speed-attacks: {command: "python -m benchmarks RUNS/gtsrb-1 RUNS/gtsrb-pgd --only '^attack (?!autoattack)|PGD'", alone: true}
  speed-training: {command: "python -m benchmarks RUNS/gtsrb-1 RUNS/gtsrb-pgd --only ^train", alone: true}
  speed-loading:
    command: python -m benchmarks RUNS/gtsrb-1 RUNS/gtsrb-pgd --set name=gtsrb,root=DATA/gtsrb --only ^load
    alone: true
  speed-corruptions: {command: python -m benchmarks RUNS/gtsrb-1 RUNS/gtsrb-pgd --only corruption, alone: true}
  speed-studies:
    command: python -m benchmarks RUNS/gtsrb-1 RUNS/gtsrb-pgd --only 'help|views|classify|predict|^report|mutual|lambda'
    alone: true
