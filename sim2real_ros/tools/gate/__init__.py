"""The release gate: passes or fails a candidate against the live release."""
