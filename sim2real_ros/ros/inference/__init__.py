"""A worker process for each policy that is loaded while the robot runs.

ONNX Runtime 1.23 stops every Python thread while it opens a model, a TensorRT engine takes minutes
to build, and a bad model can hang or crash its process. So the control loop never opens one.
"""
