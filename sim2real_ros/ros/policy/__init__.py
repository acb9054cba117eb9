"""The policy node's parameters, services, diagnostics and links to the task and the learners."""
