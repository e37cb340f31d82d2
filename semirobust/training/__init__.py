"""Training a back behind a frozen front."""
