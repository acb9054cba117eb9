"""Replacing the policy of a moving robot. docs/swapping.md describes the stages of a swap."""
