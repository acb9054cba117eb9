"""What `api` offers to scripts: a policy to step, and a run to read."""
