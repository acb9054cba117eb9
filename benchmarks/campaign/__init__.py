"""The parts of the fault campaign, which benchmarks/faults.py and the tests both run."""
