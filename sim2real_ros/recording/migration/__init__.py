"""Converts old journals to the current format, one format at a time, with pure functions on JSON.

This package is the only place that has the names of format 1 (release 0.1.0). It imports nothing of
the runtime, so it describes each format as it was written, whatever the classes become later.
"""
