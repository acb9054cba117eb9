"""The simulator: physics, a simulated robot, task scenes, and lock-step evaluation and learning."""
