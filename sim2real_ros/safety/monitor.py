"""The guard's record of its inputs: when each last arrived, and what was wrong with it."""

import math
import statistics
from collections import deque
from itertools import pairwise

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import IMU, ODOMETRY, ODOMETRY_TIMEOUT_S, WRENCH
from sim2real_ros.robot import signals
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.safety.estops import EstopRepeats
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.feedback_monitors import StuckEncoderDetector
from sim2real_ros.safety.joint_monitor import JointMonitor
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.sensor_monitors import ImuMonitor, OdometryMonitor, WrenchMonitor

# The names of these two sources, as /diagnostics shows them.
JOINT_STATE = "joint_state"
SETPOINT = "setpoint"
# The sensors that the guard can check, in the order in which it checks them.
STALE_REASONS = {
    JOINT_STATE: Reason.stale_joint_state,
    WRENCH: Reason.stale_wrench,
    IMU: Reason.stale_imu,
    ODOMETRY: Reason.stale_odometry,
}
# Reported in place of a walker's delay, until the probe has given a first reading of it.
DELAY_AWAITED = -1.0

_KEPT_ARRIVALS = 32  # for each source
_KEPT_STAMP_SECONDS = 2.0  # no setpoint may be older
_SECOND_WRITER_SECONDS = 0.5  # it counts as present for this long after its last message
_ODOMETRY_INTERVALS = 3  # odometry may be silent for this many of its own intervals
_STALL_SHARE = 0.3  # of `limits.silence`; a shorter stall of the guard is ignored
_CATCH_UP_SECONDS = 0.01  # the time to read the messages that queued during a stall


@snapshot_state("arrival_times")
class ArrivalTimes:
    """When the latest messages of each source arrived.

    The sender's clock is not trusted: a stamp only identifies the joint state behind a setpoint.
    """

    _times: dict[str, deque[float]]
    _stamps: deque[tuple[int, float]]  # (stamp in ns, arrival time), newest first

    def __init__(self, sources: list[str]) -> None:
        self._times = {name: deque(maxlen=_KEPT_ARRIVALS) for name in sources}
        self._stamps = deque()

    def record(self, source: str, at: float) -> None:
        """Note an arrival, unless the source is unknown or already has a later one."""
        if source in self._times and self.age(source, at) >= 0:
            self._times[source].append(at)

    def record_stamp(self, stamp: int, now: float) -> None:
        """Note that the joint state with this stamp (ns) has arrived."""
        self._stamps.appendleft((stamp, now))
        while now - self._stamps[-1][1] > _KEPT_STAMP_SECONDS:
            self._stamps.pop()

    def arrival_of_stamp(self, stamp: int | None) -> float:
        """Return when the newest joint state with no later stamp arrived, or minus infinity.

        With queues of depth 1, the policy may have used a joint state that the guard missed.
        """
        if stamp is None:
            return -math.inf
        return next((arrival for known, arrival in self._stamps if known <= stamp), -math.inf)

    def age(self, source: str, now: float) -> float:
        """Return the time (s) since the source's last message, or infinity before its first."""
        times = self._times[source]
        return now - times[-1] if times else math.inf

    def ages(self, now: float) -> dict[str, float]:
        """Return the `age` of every source."""
        return {source: self.age(source, now) for source in self._times}

    def median_interval(self, source: str) -> float:
        """Return the median time (s) between the source's messages, or zero while unknown."""
        gaps = [later - earlier for earlier, later in pairwise(self._times.get(source, ()))]
        return statistics.median(gaps) if gaps else 0.0


@snapshot_state("interlocks")
class Interlocks(HasLimits):
    """The last signals of the switches, the watchdog, the controllers and any second writer."""

    pressed_estops: set[str]  # their topics
    unheard_estops: set[str]  # the topics whose present publisher has not spoken
    estop_repeats: dict[str, EstopRepeats]  # by topic, for those that are required
    inactive_controllers: set[str]  # their command topics
    deadman_released: bool = False
    deadman_at: float = -math.inf
    watchdog_stopping: bool = False
    watchdog_at: float = -math.inf
    _stopping_at: float = -math.inf
    _writer_topic: str | None = None
    _written_at: float = -math.inf

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self.pressed_estops = set()
        self.unheard_estops = set()
        self.estop_repeats = {}
        self.inactive_controllers = set()

    def on_estop(self, topic: str, pressed: bool, now: float = 0.0) -> None:
        """Note an e-stop message. Only its own topic can release an e-stop."""
        self.unheard_estops.discard(topic)
        if pressed:
            self.pressed_estops.add(topic)
        else:
            self.pressed_estops.discard(topic)
        if repeats := self.estop_repeats.get(topic):
            repeats.on_message(pressed, now)

    def on_estop_lost(self, topic: str) -> None:
        """Note that an e-stop's publisher is gone or yet to be heard. From now it is required."""
        self.unheard_estops.add(topic)
        self.estop_repeats[topic] = EstopRepeats()

    def on_controller(self, topic: str, active: bool) -> None:
        """Note whether the controller behind a command topic acts on its commands."""
        if active:
            self.inactive_controllers.discard(topic)
        else:
            self.inactive_controllers.add(topic)

    def on_deadman(self, held: bool, now: float) -> None:
        """Note a message of the dead-man switch."""
        self.deadman_released, self.deadman_at = not held, now

    def on_watchdog(self, stopping: bool, now: float) -> None:
        """Note a heartbeat of the watchdog, which says whether it is stopping the robot."""
        self.watchdog_stopping, self.watchdog_at = stopping, now
        if stopping:
            self._stopping_at = now
            self._written_at = -math.inf

    def on_second_writer(self, topic: str, now: float) -> None:
        """Note a command that the guard did not send.

        The watchdog's commands do not count, and may arrive before or after its heartbeat.
        """
        if now - self._stopping_at > self.limits.silence:
            self._writer_topic, self._written_at = topic, now

    def second_writer(self, now: float) -> Fault | None:
        """Return the fault if another program has recently commanded the robot."""
        present = now - self._written_at < _SECOND_WRITER_SECONDS
        return Fault(Reason.second_writer, where=self._writer_topic) if present else None


@snapshot_state("input_monitor")
class InputMonitor(HasLimits):
    """Examines each message as it arrives, and holds all the state that the checks read."""

    joints: JointMonitor
    encoders: StuckEncoderDetector
    arrivals: ArrivalTimes
    interlocks: Interlocks
    message_faults: dict[str, Fault | None]  # of the newest message of each source
    delay: float | None = None  # s, the round trip that the policy node reports
    driver_fault: Fault | None = None  # what the joint states show of the driver's conventions
    missing_inputs: str = ""  # those for which the policy is waiting
    _wrench: WrenchMonitor
    _imu: ImuMonitor
    _odometry: OdometryMonitor
    _odometry_timeout: float = ODOMETRY_TIMEOUT_S
    _force: signals.Vector | None = None
    _stalled_at: float = -math.inf
    _caught_up_at: float = -math.inf

    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self.limits = limits
        self.model = model
        self.sensors = [name for name in STALE_REASONS if name in {JOINT_STATE, *limits.sensors}]
        self.joints = JointMonitor(limits)
        self.encoders = StuckEncoderDetector(limits)
        self.arrivals = ArrivalTimes([*self.sensors, SETPOINT])
        self.interlocks = Interlocks(limits)
        self.message_faults = {}
        self._wrench = WrenchMonitor(limits, model)
        self._imu = ImuMonitor(limits, model)
        self._odometry = OdometryMonitor(limits)

    @property
    def delay_awaited(self) -> bool:
        """Whether the policy may not have the robot yet, as its delay is still to be measured."""
        return self.delay == DELAY_AWAITED

    @property
    def known_delay(self) -> float | None:
        """The round trip (s) that the policy node compensates, if it has one."""
        return None if self.delay_awaited else self.delay

    def on_feedback(self, signal: signals.Feedback, now: float) -> None:
        """Examine a joint state, or a reading of the wrist sensor, the IMU or the odometry."""
        if isinstance(signal, signals.JointSample):
            self.joints.update(signal, now)
            self.arrivals.record_stamp(signal.stamp, now)
            source, fault = JOINT_STATE, self.joints.fault
            now -= signal.age
        elif isinstance(signal, signals.Wrench):
            source, fault = WRENCH, self._wrench.check(signal, now)
            trusted = fault is None or fault.reason is Reason.contact_force
            self._force = signal.force if trusted else None
        elif isinstance(signal, signals.Imu):
            source, fault = IMU, self._imu.check(signal, self.joints.last, now)
        else:
            source, fault = ODOMETRY, self._odometry.check(signal, now)
        self.message_faults[source] = fault
        self.arrivals.record(source, now)

    def on_setpoint(self, setpoint: signals.JointTargets, now: float) -> bool:
        """Return whether a setpoint may be followed. It is as old as the joint state behind it."""
        valid = all(
            values.shape == self.limits.lower.shape and signals.all_finite(values)
            for values in (setpoint.position, setpoint.drive_or_zero)
        )
        self.message_faults[SETPOINT] = None if valid else Fault(Reason.invalid_setpoint)
        measured_at = self.arrivals.arrival_of_stamp(setpoint.stamp)
        self.arrivals.record(SETPOINT, measured_at)
        return valid and now - measured_at <= self.limits.silence

    def on_stall(self, since: float, now: float) -> None:
        """Note that the guard did not run from `since` until `now`."""
        if now - since > _STALL_SHARE * self.limits.silence:
            self._stalled_at = since
            self._caught_up_at = now + _CATCH_UP_SECONDS

    def check_time(self, now: float) -> float:
        """Return the time as of which to run the checks.

        Just after a stall this is the stall's start, since fresh messages may still be queued.
        """
        return self._stalled_at if now < self._caught_up_at else now

    def fit_odometry_timeout(self) -> None:
        """Shorten the odometry's timeout to suit the rate at which it arrives now."""
        allowed = _ODOMETRY_INTERVALS * self.arrivals.median_interval(ODOMETRY)
        self._odometry_timeout = min(allowed, ODOMETRY_TIMEOUT_S) or ODOMETRY_TIMEOUT_S

    def timeout(self, sensor: str) -> float:
        """Return how long (s) a sensor may be silent."""
        return max(self.limits.silence, self._odometry_timeout * (sensor == ODOMETRY))

    def is_fresh(self, sensor: str, now: float) -> bool:
        """Return whether the robot has this sensor, and its last message is within its timeout."""
        return sensor in self.sensors and self.arrivals.age(sensor, now) <= self.timeout(sensor)

    def force(self, now: float) -> signals.Vector | None:
        """Return the wrist sensor's force, (3,) in N in the tool's axes, if it can be trusted."""
        force = self._force if self.is_fresh(WRENCH, now) else None
        return self._wrench.in_tool_axes(force, self.joints.last)
