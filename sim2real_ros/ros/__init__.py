"""The ROS 2 layer: nodes' common base, topics, serialisation, drivers and launching."""
