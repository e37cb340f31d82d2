"""Networks, the pipeline protocol, our checkpoints, and other people's weights."""
