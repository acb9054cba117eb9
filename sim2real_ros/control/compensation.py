"""The compensator that suits a deployment, and what it has to tell people."""

from sim2real_ros.control.setup import Setup
from sim2real_ros.errors import InputError
from sim2real_ros.latency.arm import ArmDynamics
from sim2real_ros.latency.compensator import Compensator, Timing
from sim2real_ros.latency.dynamics import Dynamics

# A stated delay is wrong if the measured one is this far (s) from it.
_WRONG = 0.015


class Compensation(Compensator):
    """`obstacle` says why this robot cannot be predicted, if it cannot."""

    def __init__(self, setup: Setup, remembered: float | None) -> None:
        limits, self._stated = setup.limits, setup.deployment.latency.stated
        self.obstacle: str | None = None
        dynamics = None
        try:
            dynamics = None if self._stated == 0 else _dynamics(setup)
        except InputError as error:
            if self._stated:
                raise InputError(
                    f"{setup.path}: latency.delay needs a predictor. {error}"
                ) from None
            self.obstacle = f"no delay will be compensated. {error}"
        smoothing = (limits.period - limits.command_period) / 2 * limits.interpolate
        usable = self._stated is None and (remembered or 0.0) <= limits.max_delay
        timing = Timing(self._stated, limits.max_delay, smoothing, remembered if usable else None)
        super().__init__(setup.model, setup.bundle.servo, limits.floating, dynamics, timing)

    @property
    def source(self) -> str:
        if self._stated is not None:
            return "stated"
        if self.estimate.value is None:
            return "unknown"
        return "measured" if self.estimate.measured else "remembered"

    @property
    def prediction(self) -> str:
        if self.predictor is None:
            return "none"
        return "off" if self.predictor.off else "on"

    def problems(self, piloted: bool) -> list[str | None]:
        measured, found = self.estimate.value, [self.obstacle]
        if self.prediction == "off":
            found.append(
                "the predictor did worse than no prediction and has turned itself off. "
                "Check the model's masses and the driver's gains"
            )
        if piloted and self.source == "unknown":
            found.append(
                "the delay could not be measured yet, so none is compensated. "
                "Raise latency.probe, or state latency.delay"
            )
        if self._stated and measured is not None and abs(measured - self._stated) > _WRONG:
            found.append(f"latency.delay is {self._stated:g} s, but {measured:.3f} s is measured")
        return found


def _dynamics(setup: Setup) -> Dynamics:
    if not setup.limits.floating:
        return ArmDynamics(setup.model, setup.bundle.servo)
    try:
        # Imported here, so that an arm needs no MuJoCo.
        from sim2real_ros.latency.walker import WalkerDynamics
    except ImportError:
        raise InputError("A walker is predicted in MuJoCo. Run: pip install mujoco") from None
    return WalkerDynamics(setup.model, setup.bundle.servo, "odometry" in setup.sources)
