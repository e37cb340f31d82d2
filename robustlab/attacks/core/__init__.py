"""What attacks are built from, and the engine that runs any of them on any model."""
