"""`sim2real bench`: the graph and two baselines, timed from outside."""
