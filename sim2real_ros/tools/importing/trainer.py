"""The trainer's agent.yaml, whose clips act between the environment and the network."""

from typing import Any

from sim2real_ros.tools.importing.reader import ExportReader


class AgentYamlReader(ExportReader):
    def action_clip(self) -> float | None:
        return self._setting("clip_actions")

    def observation_clip(self) -> float | None:
        return self._setting("clip_observations")

    def _setting(self, key: str) -> Any:
        """rsl_rl has it at the top, and rl_games further down."""
        value = self.data.get(key) or self.data.get("params", {}).get("env", {}).get(key)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None
