"""Passing or failing a candidate against the live release."""
