"""The offline and operator tools behind the commands: import, check, replay, gate and others."""
