"""A deployment's file, and all that it names, loaded and checked against each other."""
