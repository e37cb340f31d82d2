# By name, the manual's tables. `kind` is a function in tables.py, and the other keys are its arguments, apart from two:
# `after` lists earlier jobs whose commands are to be shown, and `commands: false` shows none.
kemlp:
  kind: accuracy
  corner: Threat and model
  columns: &radii
    Images: {attack: .*-8, field: n}
    Clean: {attack: .*-8, field: clean}
    4/255: {attack: .*-4}
    8/255: {attack: .*-8}
    16/255: {attack: .*-16}
    32/255: {attack: .*-32}
  rows:
    "`strong` on the whole pipeline": &adaptive {jobs: &seeds [gtsrb, gtsrb-1, gtsrb-2], threat: adaptive, model: pipeline}
    "`strong` on its main model alone": {jobs: *seeds, threat: adaptive, model: main}
    "`strong` on one PGD-trained network": {jobs: [gtsrb-pgd], threat: adaptive}
    40-step PGD on the main model, scored by the pipeline: &on-main {jobs: *seeds, threat: main, model: pipeline}
    The same, scored by the sensors alone: {jobs: *seeds, threat: main, model: sensors}
    The same, scored by the main model: {jobs: *seeds, threat: main, model: main}
    The same, scored by the paper's best pipeline: &paper ["3,888", 98.3, 92.8, 85.6, 72.0, 41.9]

headline:
  kind: accuracy
  commands: false
  columns: *radii
  rows:
    "`kemlp/gtsrb`, adaptive attack on the whole pipeline": *adaptive
    "`kemlp/gtsrb`, attack on its main model": *on-main
    The best of Gürel et al.'s seven pipelines, attack on the main model: *paper

all-rounder-linf:
  kind: accuracy
  corner: Under `strong`
  columns: &small-radii
    Images: {attack: strong.*8.*, field: n}
    Clean: {attack: strong.*8.*, field: clean}
    4/255: {attack: strong.*4.*}
    8/255: {attack: strong.*8.*}
  rows:
    "`kemlp/gtsrb-robust`": {jobs: [robust], model: pipeline}

all-rounder:
  kind: accuracy
  columns:
    PGD, 8/255: {attack: pgd.*}
    Fog: {attack: fog.*}
    Snow: {attack: snow.*}
    JPEG: {attack: jpeg.*}
    Gabor: {attack: gabor.*}
    Elastic: {attack: elastic.*}
    Occlusion: {attack: occlusion.*}
  rows:
    "`kemlp/gtsrb-robust`": {jobs: [robust-diverse], model: pipeline}
    "`kemlp/gtsrb-pgd`": {jobs: [pgd-diverse], model: main}

ablation:
  kind: accuracy
  columns: &strong-8
    Images: {attack: &at-8 "strong(-8|:eps=8/255)", field: n}
    Clean: {attack: *at-8, field: clean}
    "`strong` at 8/255": {attack: *at-8}
    95% interval: {attack: *at-8, field: robust_interval}
  rows:
    The whole pipeline: {jobs: [gtsrb-1], model: pipeline}
    No main model: {jobs: [no-main], model: pipeline}
    No fitted graph: {jobs: [no-fit], model: pipeline}

certificates:
  kind: accuracy
  columns:
    Images: {attack: &seven certif.*7.*, field: n}
    Clean: {attack: *seven, field: clean}
    Certified, 5x5: {attack: &five certif.*5.*}
    Certified, 7x7: {attack: *seven}
    Seconds for 7x7: {attack: *seven, field: seconds}
  rows:
    Local sensors: {jobs: [certified], model: pipeline}
    Local sensors, on a sample: {jobs: [certified-1000], model: pipeline}
    One network under double masking: {jobs: [masked]}

certificates-by-class:
  kind: by_class
  commands: false
  job: certified
  model: pipeline
  attacks: {"Certified, 5x5": *five, "Certified, 7x7": *seven}

certified-attacked:
  kind: accuracy
  corner: Under attack
  columns:
    Occlusion, 7x7: {attack: occlusion-7, jobs: [certified]}
    "`strong`, 4/255": {attack: strong.*4.*}
    "`strong`, 8/255": {attack: strong.*8.*}
  rows:
    Local sensors: {jobs: [certified-linf], model: pipeline}
    Their main model: {jobs: [certified-linf], model: main}

smoothing:
  kind: accuracy
  after: [gaussian]
  columns:
    Images: {field: n}
    Certified at 0.5: {}
    Samples: {field: forward_passes}
    Seconds: {field: seconds}
  rows:
    Stopping early: {jobs: [smoothing], attack: "(?!.*early).*"}
    Every sample: {jobs: [smoothing], attack: .*early=false}

grabcut:
  kind: accuracy
  corner: At 8/255
  columns:
    Images: {model: pipeline, field: n}
    Pipeline, clean: {model: pipeline, field: clean}
    Pipeline: {model: pipeline}
    Main model: {model: main}
  rows:
    "`main`, 40-step PGD": {jobs: [grabcut], threat: main}
    "`adaptive`, `strong`": {jobs: [grabcut], threat: adaptive}

papers-attacks: {kind: beside_paper, job: robust-paper}

stickers:
  kind: accuracy
  after: [lisa]
  columns:
    Fixed sticker: {attack: sticker}
    Optimised sticker: {attack: optimised-sticker}
    Certified: {attack: certify.*}
  rows:
    Main model: {jobs: [stickers], model: main}
    Pipeline: {jobs: [stickers], model: pipeline}
    The paper's plain main model: [5.0, "", ""]
    Its pipeline: [87.5, "", ""]

other-classes:
  kind: accuracy
  columns: *strong-8
  rows:
    GTSRB's 43 classes, pipeline: {jobs: [gtsrb-43], model: pipeline}
    Its main model: {jobs: [gtsrb-43], model: main}
    CIFAR-10, pipeline: {jobs: [kemlp-cifar10], model: pipeline}
    Its plain main model: {jobs: [kemlp-cifar10], model: main}

cifar10:
  kind: accuracy
  columns: *strong-8
  rows:
    "`classifier/cifar10-fast`": {jobs: [cifar10-fast]}

subnetwork: {kind: panel, job: subnetwork, title: Accuracy on test images, without: [reliable]}
subnetwork-time: {kind: panel, job: subnetwork, title: Training time, commands: false}
rho: {kind: panel, job: subnetwork, title: Rho by layer, commands: false}

transfer:
  kind: accuracy
  columns: *strong-8
  rows:
    A back on the CIFAR-10 front: {jobs: [transfer]}
    The whole network, from nothing: {jobs: [cifar100]}

peers:
  kind: benchmark
  corner: Model
  without: [Peer]
  jobs:
    peers-pipeline: "`kemlp/gtsrb`"
    peers-compact: "`kemlp/gtsrb-pgd`"
    peers-mnist: advertorch's MNIST model
    peers-resnet20: Idelbayev's ResNet-20
    peers-resnet18: "`timm:resnet18.a1_in1k`"

pgd-training:
  kind: benchmark
  corner: Model
  jobs:
    training-compact: "`kemlp/gtsrb-pgd`"
    training-resnet20: ResNet-20
    training-resnet18: "`timm:resnet18.a1_in1k`"

precision:
  kind: benchmark
  corner: Model
  without: [Peer, Attack, "Seconds, ours", "Seconds, theirs", Speed]
  jobs:
    precision-pipeline: "`kemlp/gtsrb`"
    precision-compact: "`kemlp/gtsrb-pgd`"
    precision-least: ""
    precision-gaussian: A narrow network trained on noise
    precision-resnet20: Idelbayev's ResNet-20

defences: {kind: benchmark, jobs: {defences: ""}}

distances:
  kind: benchmark
  corner: Model
  jobs: {distances-resnet20: Idelbayev's ResNet-20, distances-mnist: advertorch's MNIST model}

speed-attacks: {kind: benchmark, jobs: {speed-attacks: ""}}
speed-training: {kind: benchmark, jobs: {speed-training: ""}}
speed-loading: {kind: benchmark, jobs: {speed-loading: ""}, without: [Interface]}
speed-corruptions: {kind: benchmark, jobs: {speed-corruptions: ""}, without: [Interface]}
speed-studies: {kind: benchmark, jobs: {speed-studies: ""}}
