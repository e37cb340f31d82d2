"""Images in memory: splits, batches, decoding, and a buffer on disk."""
