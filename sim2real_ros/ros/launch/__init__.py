"""Starting the nodes, from `sim2real up` or from a launch file."""
