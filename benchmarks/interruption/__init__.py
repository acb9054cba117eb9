"""The parts of benchmarks/interruptions.py."""
