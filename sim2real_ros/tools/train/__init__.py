"""Trains a base policy for an insertion by reinforcement learning in the simulator."""
