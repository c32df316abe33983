"""A table's steps as a batch of transitions, joined to the batches before it."""
