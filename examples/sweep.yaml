# wandb sweep examples/sweep.yaml, then wandb agent SWEEP_ID. Each run gets a folder of its own under runs/.
# The metric is the fitted pipeline's, on validation images, so that test images never choose a hyperparameter.
method: random
metric:
  name: graph/val/adaptive/pgd-8/pipeline/robust
  goal: maximize
parameters:
  sensors.rate: {distribution: log_uniform_values, min: 0.001, max: 0.02}
  sensors.permissive_bias: {values: [4, 8, 20]}
  sensors.adversary.eps: {values: [8/255, 10/255, 12/255]}
command: [robustlab, train, kemlp/gtsrb, "${args}"]
