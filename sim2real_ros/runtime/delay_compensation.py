"""Builds the latency compensator for a deployment, and describes its status to the operator."""

from dataclasses import replace

from typing_extensions import override

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import ODOMETRY
from sim2real_ros.latency.arm_dynamics import ArmDynamics
from sim2real_ros.latency.compensator import DelaySettings, LatencyCompensator
from sim2real_ros.latency.model_servo import ModelServo
from sim2real_ros.latency.predictor import Dynamics
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.monitor import DELAY_AWAITED

# A stated delay is reported as wrong if the measured delay is further than this from it.
_STATED_TOLERANCE_SECONDS = 0.015


@snapshot_state("delay_compensation")
class DelayCompensation(LatencyCompensator):
    """Measures the control loop's round-trip delay, and predicts the robot's state across it.

    It picks the dynamics model that suits the deployment's robot. If there is none,
    `no_predictor_reason` says why. `remembered` is the delay (s) measured in the last run.
    """

    def __init__(self, loaded: LoadedDeployment, remembered: float | None) -> None:
        limits, stated = loaded.limits, loaded.deployment.latency.stated_delay
        self.no_predictor_reason: str | None = None
        dynamics = None
        try:
            # Built even for a stated delay of 0, which may be changed while the robot runs.
            dynamics = _build_dynamics(loaded)
        except InputError as error:
            if stated:
                message = f"{loaded.path}: latency.delay needs a predictor. {error}"
                raise InputError(message) from None
            self.no_predictor_reason = f"no delay will be compensated. {error}"
        if stated is not None or (remembered or 0.0) > limits.max_delay:
            remembered = None
        settings = DelaySettings(stated, limits.max_delay, _interpolation_lag(limits), remembered)
        model, servo = loaded.model, loaded.bundle.servo
        super().__init__(model, servo, limits.floating, dynamics, settings, _model_servo(loaded))
        self._probed_at_each_start = limits.floating and bool(limits.probe.any())
        self._biped = loaded.biped

    @property
    @override
    def worst_delay(self) -> float | None:
        """As in the base class, but a walker falls under a wrong delay, so none is remembered.

        Until a biped's probe has been answered it is `DELAY_AWAITED`, which bars its policy.
        """
        if self._probed_at_each_start and self.source in ("unknown", "remembered"):
            return DELAY_AWAITED if self._biped else None
        return super().worst_delay

    def set_stated_delay(self, delay: float | None) -> None:
        """Compensate this delay (s). With None, compensate the measured delay."""
        self.configure(replace(self.settings, stated=delay))

    def set_rate(self, limits: SafetyLimits) -> None:
        """Adapt to the control rate in `limits`, after a swap."""
        self.configure(replace(self.settings, smoothing=_interpolation_lag(limits)))
        if self.model_servo:
            self.model_servo.period = limits.period

    @property
    def source(self) -> str:
        """Where the compensated delay comes from: stated, measured, remembered or unknown."""
        if self.settings.stated is not None:
            return "stated"
        if self.estimate.value is None:
            return "unknown"
        return "measured" if self.estimate.measured else "remembered"

    @property
    def prediction(self) -> str:
        """The predictor's status: on, off (it disabled itself), none, or servo (a stiff arm's)."""
        if self.model_servo and self.model_servo.active:
            return "servo"
        if self.predictor is None:
            return "none"
        return "off" if self.predictor.disabled else "on"

    def problems(self, policy_in_control: bool) -> list[str | None]:
        """Describe what is wrong with the compensation. The first entry may be None."""
        stated, measured = self.settings.stated, self.estimate.value
        problems = [None if stated == 0 else self.no_predictor_reason]
        if self.prediction == "off":
            problems.append(
                "the predictor did worse than no prediction and has turned itself off. "
                "Check the model's masses and the driver's gains"
            )
        if policy_in_control and self.source == "unknown":
            problems.append(
                "the delay could not be measured yet, so none is compensated. "
                "Raise latency.probe, or state latency.delay"
            )
        if stated and measured is not None and abs(measured - stated) > _STATED_TOLERANCE_SECONDS:
            problems.append(f"latency.delay is {stated:g} s, but {measured:.3f} s is measured")
        return problems


def _interpolation_lag(limits: SafetyLimits) -> float:
    """Return the mean delay (s) that the guard's interpolation adds to a setpoint."""
    return (limits.period - limits.command_period) / 2 * limits.interpolate


def _model_servo(loaded: LoadedDeployment) -> ModelServo | None:
    """Build the model's servo, if the robot has a fixed base and takes only positions."""
    servo, place = loaded.bundle.servo, loaded.deployment.control.servo
    if not loaded.limits.floating and servo.all_by_position and servo.stiffness.all():
        return ModelServo(loaded.model, servo, loaded.limits, place)
    if place == "model":
        raise InputError(
            f"{loaded.path}: control.servo is model, which needs a fixed base and joints that all "
            "take positions. Remove that key."
        )
    return None


def _build_dynamics(loaded: LoadedDeployment) -> Dynamics:
    model, servo = loaded.predictor_model or loaded.model, loaded.bundle.servo
    if not loaded.limits.floating:
        return ArmDynamics(model, servo, loaded.predictor_model and loaded.model)
    try:
        # Imported here, so that an arm needs no MuJoCo.
        from sim2real_ros.latency.walker_dynamics import WalkerDynamics
    except ImportError:
        raise InputError("A walker is predicted in MuJoCo. Run: pip install mujoco") from None
    return WalkerDynamics(model, servo, ODOMETRY in loaded.sources)
