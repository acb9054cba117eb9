"""The runtime's own topics, relative to its namespace, and the delivery that each one needs."""

from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, String, UInt8MultiArray, UInt32

from sim2real_ros.recording import bag_topics

# A best-effort subscription matches a publisher of either reliability.
SENSOR = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
# For a topic that several publishers share, each with its own joints.
SHARED_SENSOR = QoSProfile(depth=8, reliability=ReliabilityPolicy.BEST_EFFORT)
SHARED_COMMANDS = QoSProfile(depth=8)
NEWEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STREAM = QoSProfile(depth=256)
LATCHED_STREAM = QoSProfile(depth=256, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Each layer of a residual may have one on its way.
CANDIDATES = QoSProfile(depth=2, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass(frozen=True)
class Topic:
    name: str
    type: Any
    qos: QoSProfile

    @property
    def best_effort(self) -> "Topic":
        """For a subscriber that has no use for a message that is sent again, and so late."""
        qos = QoSProfile(depth=self.qos.depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        return Topic(self.name, self.type, qos)


STATE = Topic(bag_topics.STATE, String, LATCHED)
# The state with the steps of a walker's stop, which `STATE` does not tell apart.
PHASE = Topic("guard/phase", String, LATCHED)
ESTOP = Topic("guard/estop", Bool, NEWEST)
COMMAND_COPY = Topic(bag_topics.COMMAND, JointState, STREAM)
# The seconds of silence after which the watchdog must stop the robot; zero while it is at rest.
GUARD_HEARTBEAT = Topic("guard/heartbeat", Float64, NEWEST)
# True while the watchdog is stopping the robot.
WATCHDOG_HEARTBEAT = Topic("watchdog/heartbeat", Bool, NEWEST)
# Where the watchdog was holding the robot when it gave it back.
HANDBACK = Topic("watchdog/handback", JointState, NEWEST)
SETPOINT = Topic(bag_topics.SETPOINT, JointState, NEWEST)
TICK = Topic(bag_topics.TICK, String, STREAM)
# What keeps the policy from running well, for the guard to pass on; empty if nothing does.
POLICY_PROBLEM = Topic("policy/problem", String, NEWEST)
# The live bundle; and each tick of the shadow.
LIVE = Topic(bag_topics.LIVE, String, LATCHED)
SHADOW = Topic(bag_topics.SHADOW, String, STREAM)
# The traits of the policies that may take the robot; and those that the guard has admitted, with
# the limits that were set on it.
OFFERED_PROFILES = Topic("policy/traits", String, LATCHED)
ACCEPTED_PROFILES = Topic("guard/tunings", String, LATCHED)
WARMUP = Topic("policy/rehearsal", String, LATCHED)
# The round trip in seconds, as stated or measured; NaN while it is not known.
DELAY = Topic("policy/delay", Float64, LATCHED)
EXPERIENCE = Topic("policy/experience", UInt8MultiArray, STREAM)
VERDICT = Topic("task/verdict", Bool, NEWEST)
PART_REQUEST = Topic("task/part_request", UInt32, NEWEST)
OUTCOME = Topic(bag_topics.OUTCOME, String, STREAM)
WEIGHTS = Topic(bag_topics.WEIGHTS, UInt8MultiArray, CANDIDATES)
POLICY_JOURNAL = Topic(bag_topics.JOURNALS["policy"], String, STREAM)
GUARD_JOURNAL = Topic(bag_topics.JOURNALS["guard"], String, STREAM)
# Said once the recorder has heard all that a replay needs.
RECORDER_READY = Topic("recorder/ready", Bool, LATCHED)
CLOCK = Topic("/clock", Clock, SENSOR)
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, STREAM)
