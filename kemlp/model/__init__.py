"""The pipeline and its parts: rules, views, sensors and the factor graph."""
