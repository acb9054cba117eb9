"""The deployment: its schema, its checks against the robot and the policy, and what it builds."""
