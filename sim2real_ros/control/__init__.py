"""A deployment, and the tick that runs it."""
