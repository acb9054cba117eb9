"""The parts of the learning benchmarks."""
