"""The `sim2real` command line: argument parsing and printing."""
