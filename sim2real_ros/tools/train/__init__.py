"""Training a base policy in the nominal simulator."""
