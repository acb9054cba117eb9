"""A scenario as plain data, which prints as the Python that builds it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    """One short run of a robot.

    Attributes:
        robot: A key of `robots.ROBOTS`.
        motion: What the policy asks for; a key of `policy.MOTIONS`.
        settings: Keys of `deployments.SETTINGS`. With none, the deployment has only defaults.
        habits: Keys of `habits.HABITS`. With none, the driver is ideal.
        script: Steps in order, each a name and its arguments. `world.World.perform` explains them.
        healthy: Whether nothing goes wrong in it, so that a fault or a refusal is a failure.
        seed: The seed of the start pose, the noise and the jitter.
    """

    robot: str
    motion: str = "sway"
    settings: tuple[str, ...] = ()
    habits: tuple[str, ...] = ()
    script: tuple[tuple, ...] = ()
    healthy: bool = False
    seed: int = 0

    def as_test(self, rule):
        """Return the text of a test that fails while this scenario breaks a rule."""
        default = Scenario(self.robot)
        changed = {key: value for key, value in vars(self).items() if value != vars(default)[key]}
        changed.pop("script", None)
        lines = [
            f"def test_{self.robot}_shows_no_{rule}():",
            "    scenario = Scenario(",
            f"        {self.robot!r},",
            *(f"        {key}={value!r}," for key, value in changed.items()),
            "        script=(",
            *(f"            {step!r}," for step in self.script),
            "        ),",
            "    )",
            "    assert run(scenario).violation is None",
        ]
        return "\n".join(lines).replace("'", '"')
