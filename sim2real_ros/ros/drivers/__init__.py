"""The drivers package."""
