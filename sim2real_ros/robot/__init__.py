"""The robot's description and model, and the state and command types that all parts share."""
