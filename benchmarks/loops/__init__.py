"""The benchmarks that loop.py runs, one table each."""
