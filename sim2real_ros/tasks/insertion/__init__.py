"""Peg-in-hole insertion: the task, the moves between parts, the search and hole centring."""
