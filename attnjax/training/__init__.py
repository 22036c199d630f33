"""The loop around `nn.make_step`: batches, the optimiser, checkpoints and progress."""
