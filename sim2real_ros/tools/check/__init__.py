"""`sim2real check`: compares a bundle with its robot, and with a trace from its training."""
