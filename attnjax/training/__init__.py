"""The objective, the step, checkpoints and the loop."""
