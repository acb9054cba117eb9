"""The parts of the policy's node."""
