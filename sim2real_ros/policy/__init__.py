"""A policy bundle: its schema, its observation terms and actions, and running its ONNX graph."""
