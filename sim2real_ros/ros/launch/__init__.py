"""Starting a graph, from `sim2real up` or from a launch file."""
