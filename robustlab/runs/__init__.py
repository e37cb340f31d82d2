"""Training and evaluating a run folder: studies, recipes, stages and W&B."""
