"""The rounds of a task: an attempt, its verdict, and the reset before the next."""
