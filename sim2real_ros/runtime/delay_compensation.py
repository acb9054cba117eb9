"""The compensator that suits a deployment, and what it has to tell people."""

from dataclasses import replace

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.latency.arm_dynamics import ArmDynamics
from sim2real_ros.latency.compensator import DelaySettings, LatencyCompensator
from sim2real_ros.latency.predictor import Dynamics
from sim2real_ros.safety.limits import SafetyLimits

# A stated delay is wrong if the measured one is this far (s) from it.
_WRONG = 0.015


class DelayCompensation(LatencyCompensator):
    """`obstacle` says why this robot cannot be predicted, if it cannot."""

    def __init__(self, loaded: LoadedDeployment, remembered: float | None) -> None:
        limits, stated = loaded.limits, loaded.deployment.latency.stated_delay
        self.no_predictor_reason: str | None = None
        dynamics = None
        try:
            # Also with a delay of 0, which may be changed while the robot runs.
            dynamics = _dynamics(loaded)
        except InputError as error:
            if stated:
                raise InputError(
                    f"{loaded.path}: latency.delay needs a predictor. {error}"
                ) from None
            self.no_predictor_reason = f"no delay will be compensated. {error}"
        usable = stated is None and (remembered or 0.0) <= limits.max_delay
        timing = DelaySettings(
            stated, limits.max_delay, _smoothing(limits), remembered if usable else None
        )
        super().__init__(loaded.model, loaded.bundle.servo, limits.floating, dynamics, timing)

    @property
    def _stated(self) -> float | None:
        return self._timing.stated

    def set_stated_delay(self, delay: float | None) -> None:
        """None has it measured."""
        self.configure(replace(self._timing, stated=delay))

    def set_rate(self, limits: SafetyLimits) -> None:
        """For a policy of another rate."""
        self.configure(replace(self._timing, smoothing=_smoothing(limits)))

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
        return "off" if self.predictor.disabled else "on"

    def problems(self, piloted: bool) -> list[str | None]:
        measured, found = (
            self.estimate.value,
            [None if self._stated == 0 else self.no_predictor_reason],
        )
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


def _smoothing(limits: SafetyLimits) -> float:
    return (limits.period - limits.command_period) / 2 * limits.interpolate


def _dynamics(loaded: LoadedDeployment) -> Dynamics:
    model, servo = loaded.predictor_model or loaded.model, loaded.bundle.servo
    if not loaded.limits.floating:
        return ArmDynamics(model, servo, loaded.predictor_model and loaded.model)
    try:
        # Imported here, so that an arm needs no MuJoCo.
        from sim2real_ros.latency.walker_dynamics import WalkerDynamics
    except ImportError:
        raise InputError("A walker is predicted in MuJoCo. Run: pip install mujoco") from None
    return WalkerDynamics(model, servo, "odometry" in loaded.sources)
