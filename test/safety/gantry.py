"""A three-axis gantry, whose tool is at its joints' values, and a harness that feeds its guard.

Times are powers of two, so that a threshold can be met exactly.
"""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Imu, JointSample, JointTargets, Odometry, Wrench
from sim2real_ros.safety.checks import WarmupResult
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.limits import SafetyLimits, StopSettings
from sim2real_ros.safety.states import GuardState

JOINTS = ("x", "y", "z")
STEP, PERIOD, SILENCE = 1 / 128, 1 / 32, 3 / 32
MASS, INF = 2.0, np.inf
X, Y, Z = np.eye(3)
ZERO = np.zeros(3)
BOX = (np.full(3, -0.5), np.full(3, 0.5))
WEIGHT = MASS * 9.81 * Z
WRIST = {"sensors": frozenset({"wrench"}), "force": 40}
WALKER = {"floating": True}
LEVEL = np.array([0.0, 0, 0, 1])


def per_joint(value):
    return np.broadcast_to(np.array(value, dtype=float), 3).copy()


@functools.cache
def model():
    inertia = '<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>'
    text = '<robot name="gantry"><link name="base_link"/>'
    for parent, name, axis in zip(("base_link", *JOINTS), JOINTS, np.eye(3), strict=False):
        text += f"""<link name="{name}"><inertial><mass value="{MASS * axis[2]}"/>{inertia}
          </inertial></link><joint name="{name}" type="prismatic"><parent link="{parent}"/>
          <child link="{name}"/><axis xyz="{" ".join(map(str, axis))}"/>
          <limit lower="-9" upper="9" velocity="9" effort="99"/></joint>"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gantry.urdf")
        path.write_text(text + "</robot>")
        return RobotModel(read_robot(path), JOINTS)


def limits(modes="position", home=0.0, grips=(False,) * 3, stops=None, **changes):
    """Return the gantry's limits with these changes. A number applies to every joint."""
    modes = (modes,) * 3 if isinstance(modes, str) else modes
    servo = Servo(per_joint(100), per_joint(10), False, per_joint(home), modes)
    vectors = {
        **{"lower": -1, "upper": 1, "target_lower": -1, "target_upper": 1, "velocity": 2},
        **{"acceleration": INF, "braking": INF, "inertia": MASS, "effort": 20},
        **{"start_lag": 0.25, "overspeed": 4, "jump": 0.125},
        **{"tracking_error": 0.25, "tracking_seconds": 0.5, "probe": 0},
    }
    others = {
        **{"floating": False, "workspace": None, "tool_speed": None, "clamp_seconds": 2.0},
        **{"start_speed": 0.5, "tilt": 1.0, "force": None, "sensors": frozenset()},
        **{"period": PERIOD, "silence": SILENCE, "deadman": None},
        **{"command_period": PERIOD, "interpolate": False, "max_delay": 0.25, "probe_seconds": 1.5},
        **{"torque_capped": np.zeros(3, bool), "ramped": servo.mode_masks["position"]},
    }
    default_stops = StopSettings(
        "hold", "hold", "hold", per_joint(3), 0.0, balance=False, keep_sending=False
    )
    return SafetyLimits(
        joints=JOINTS,
        servo=servo,
        grips=np.array(grips),
        stops=replace(default_stops, **stops or {}),
        **{key: per_joint(changes.pop(key, value)) for key, value in vectors.items()},
        **others | changes,
    )


def sample(position=0.0, velocity=0.0, effort=None, stamp=0, age=0.0):
    effort = None if effort is None else per_joint(effort)
    return JointSample(stamp, per_joint(position), per_joint(velocity), effort, age)


def leaning(angle, gyro=0.0):
    """Return an IMU reading that is rolled by `angle` (rad) and turns at `gyro` (rad/s)."""
    return Imu(np.array(pin.Quaternion(pin.exp3(angle * X)).coeffs()), gyro * X)


def fault_fields(fault):
    return fault and (fault.reason.name, fault.value, fault.limit, fault.where)


class GuardHarness:
    """Feeds a guard with inputs that are healthy until a test changes them. None silences one.

    The robot is at its last command, unless a test calls `place`.
    """

    def __init__(self, fault=None, **changes):
        self.limits = limits(**changes)
        self.guard = Guard(self.limits, model(), fault)
        self.guard.warmup = WarmupResult(True, 0.001)
        self.interlocks = self.guard.monitor.interlocks
        self.position, self.velocity, self.effort = per_joint(0), per_joint(0), None
        self.follows = True
        self.setpoint, self.drive, self.setpoint_lag = per_joint(0), None, 0
        self.wrench, self.imu = Wrench(ZERO, ZERO), leaning(0)
        self.odometry = Odometry(ZERO, "")
        self.stopping, self.deadman, self.second_writer = False, True, None
        self.stamp_step, self.stamp, self.steps = 1, 1000, 0
        self.commands = []
        self.run(0.25)

    @property
    def now(self):
        return 8 + self.steps * STEP

    @property
    def state(self):
        return self.guard.state

    @property
    def reason(self):
        return self.guard.fault and self.guard.fault.reason.name

    def place(self, position):
        """Put the robot at a position, where it stays whatever it is commanded."""
        self.position, self.follows = None if position is None else np.array(position, float), False

    def run(self, seconds):
        """Advance time, and return the commands that were sent meanwhile."""
        before = len(self.commands)
        for _ in range(round(seconds / STEP)):
            self.steps += 1
            self.stamp += self.stamp_step
            self._step(self.guard, self.now)
        return self.commands[before:]

    def _step(self, guard, now):
        if self.stopping is not None:
            self.interlocks.on_watchdog(self.stopping, now)
        if self.deadman is not None:
            self.interlocks.on_deadman(self.deadman, now)
        if self.second_writer:
            self.interlocks.on_second_writer(self.second_writer, now)
        for name in sorted(self.limits.sensors):
            if signal := getattr(self, name):
                self._apply(guard.on_feedback(signal, now))
        if self.position is not None:
            joints = JointSample(self.stamp, self.position, self.velocity, self.effort)
            self._apply(guard.on_feedback(joints, now))
            if self.setpoint is not None and self.steps % 4 == 0:
                stamp = self.stamp - self.setpoint_lag
                self._apply(guard.on_setpoint(JointTargets(stamp, self.setpoint, self.drive), now))
        self._apply(guard.poll(now))
        self._apply(guard.interpolate(now))

    def _apply(self, command):
        if command:
            self.commands.append(command)
            if self.follows:
                self.position = command.position

    def until(self, condition, seconds=8):
        """Run until the condition holds, and return how long that took."""
        began = self.now
        while not condition():
            assert self.now - began < seconds
            self.run(STEP)
        return self.now - began

    def activate(self):
        """Enable the guard, and run until the policy is in control."""
        assert self.guard.enable(self.now) is None
        assert self.state is GuardState.STARTING
        self.until(lambda: self.state is not GuardState.STARTING)
        assert self.state is GuardState.ACTIVE, self.guard.fault
        return self
