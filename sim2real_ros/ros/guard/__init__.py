"""The parts of the guard's node."""
