"""The policy node's parameters, services, diagnostics and its task's and learners' topics."""
