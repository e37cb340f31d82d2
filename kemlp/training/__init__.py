"""How the sensors, the factor graph and the defended main models are trained."""
