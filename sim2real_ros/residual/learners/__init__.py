"""Learners, in PyTorch. No control process imports them."""
