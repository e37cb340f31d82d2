"""Finding out how to call a model, and how to get useful gradients from it when it hides them."""
