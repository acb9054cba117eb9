"""The sim2real command."""
