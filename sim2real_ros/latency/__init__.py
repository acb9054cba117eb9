"""Undoing the delays of commands and images."""
