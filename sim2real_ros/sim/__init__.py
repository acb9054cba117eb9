"""The MuJoCo stand-in for a robot. Nothing on the robot's side imports it."""
