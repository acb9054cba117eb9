"""Errors, plug-in lookup, declared state, and bounded reading and writing of files."""
