"""The learners of residuals, their training loop and their checkpoints. Not part of control."""
