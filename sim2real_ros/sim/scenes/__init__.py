"""One trial of each task, judged against the simulator's truth."""
