"""Changing the policy of a moving robot. docs/swapping.md tells how a swap goes."""
