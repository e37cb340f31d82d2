"""What the study measures once its models are trained."""
