"""Results as a console table, JSON, CSV, HTML and W&B panels."""
