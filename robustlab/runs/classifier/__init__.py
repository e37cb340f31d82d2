"""The recipes named `classifier/...`, which train one network."""
