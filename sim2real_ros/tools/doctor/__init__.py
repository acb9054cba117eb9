"""`sim2real doctor`: checks of the computer, ONNX Runtime and the robot's topics."""
