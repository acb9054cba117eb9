"""A bundle, and the base policy that it describes."""
