"""`sim2real bench`: the latency of the graph and of two plain baselines, timed from outside."""
