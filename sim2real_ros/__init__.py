"""Run a sim-trained ONNX policy on a robot, correct it there, and guard the actuators."""

import os

__version__ = "0.2.0"

# ONNX Runtime's official builds would otherwise send usage events to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
