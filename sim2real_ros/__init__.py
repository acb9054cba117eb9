"""Run a sim-trained ONNX policy on a robot, correct it there, and guard the actuators."""

__version__ = "0.2.0"
