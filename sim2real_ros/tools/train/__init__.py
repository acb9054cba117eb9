"""Trains base policies in the simulator: an insertion's by PPO, and a pick's by imitation."""
