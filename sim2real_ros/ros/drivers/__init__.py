"""Robot drivers: how joint states and sensors reach a node, and how commands reach the robot."""
