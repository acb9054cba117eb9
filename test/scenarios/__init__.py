"""The scenario campaign: random robots, drivers, faults and operators around the real guard.

`benchmarks/scenarios.py` runs it, and docs/scenarios.md describes its rules.
"""
