"""The parts of benchmarks/swap.py."""
