"""Converts the journals of format 1 (release 0.1.0) to format 2, with pure functions on JSON.

This package is the only place that has the names of format 1. It imports nothing of the runtime,
so it describes both formats as they were released, whatever the classes become later.
"""
