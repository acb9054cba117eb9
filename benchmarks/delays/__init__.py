"""The parts of the delay benchmark."""
