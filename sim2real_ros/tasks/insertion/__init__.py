"""The insertion package."""
