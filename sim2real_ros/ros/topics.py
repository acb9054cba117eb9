"""The runtime's own topics, relative to its namespace, and the QoS profiles that it uses."""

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
# Room for candidate weights for both layers of a residual.
CANDIDATES = QoSProfile(depth=2, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Best effort, so that no publisher ever waits for the recorder; deep, to outlast a busy processor.
RECORDED = QoSProfile(depth=2048, reliability=ReliabilityPolicy.BEST_EFFORT)
RECORDED_IMAGES = QoSProfile(depth=64, reliability=ReliabilityPolicy.BEST_EFFORT)


@dataclass(frozen=True)
class Topic:
    """A topic's name, its message class, and the QoS to publish or subscribe with."""

    name: str
    type: Any
    qos: QoSProfile

    @property
    def best_effort(self) -> "Topic":
        """The same topic without resending, for a subscriber that has no use for late messages."""
        qos = QoSProfile(depth=self.qos.depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        return Topic(self.name, self.type, qos)


# The guard's public state: stopped, starting, active or fault.
STATE = Topic(bag_topics.STATE, String, LATCHED)
# The guard's full state, which also distinguishes the steps of a walking robot's stop.
PHASE = Topic("guard/phase", String, LATCHED)
ESTOP = Topic("guard/estop", Bool, NEWEST)
# Each command sent to the robot, in the model's joint names, signs and offsets.
COMMAND_COPY = Topic(bag_topics.COMMAND, JointState, STREAM)
# The lease: the silence (s) after which the watchdog must stop the robot; zero while it is at rest.
GUARD_HEARTBEAT = Topic("guard/heartbeat", Float64, NEWEST)
# JSON: the control profiles that the guard has accepted, and the limits changed while it ran.
ACCEPTED_PROFILES = Topic("guard/profiles", String, LATCHED)
GUARD_JOURNAL = Topic(bag_topics.JOURNALS["guard"], String, STREAM)

# True while the watchdog is stopping the robot.
WATCHDOG_HEARTBEAT = Topic("watchdog/heartbeat", Bool, NEWEST)
# The watchdog's last command, sent when it hands the robot back to the guard.
HANDBACK = Topic("watchdog/handback", JointState, NEWEST)

# The policy's joint targets, on their way to the guard.
SETPOINT = Topic(bag_topics.SETPOINT, JointState, NEWEST)
# JSON: a record of each tick.
TICK = Topic(bag_topics.TICK, String, STREAM)
# What keeps the policy from running well, for the guard to quote in a refusal; or empty.
POLICY_PROBLEM = Topic("policy/problem", String, NEWEST)
# JSON: which bundle is live.
LIVE = Topic(bag_topics.LIVE, String, LATCHED)
# JSON: a record of each tick of the shadow policy.
SHADOW = Topic(bag_topics.SHADOW, String, STREAM)
# JSON: the control profiles (gains and rate) of the policies that may become live.
OFFERED_PROFILES = Topic("policy/profiles", String, LATCHED)
# JSON: how long the policy's model took in its warm-up runs.
WARMUP = Topic("policy/warmup", String, LATCHED)
# The names of the inputs for want of which the policy skips its ticks; empty if there are none.
MISSING_INPUTS = Topic("policy/missing_inputs", String, LATCHED)
# The round-trip delay (s), stated or measured; NaN while it is unknown.
DELAY = Topic("policy/delay", Float64, LATCHED)
# Serialised episodes, for the learner.
EXPERIENCE = Topic("policy/experience", UInt8MultiArray, STREAM)
POLICY_JOURNAL = Topic(bag_topics.JOURNALS["policy"], String, STREAM)

# The operator's judgement of an attempt: true for success.
VERDICT = Topic("task/verdict", Bool, NEWEST)
# The number of the attempt for which the task needs a new part and its pose.
PART_REQUEST = Topic("task/part_request", UInt32, NEWEST)
# JSON: the result of each attempt.
OUTCOME = Topic(bag_topics.OUTCOME, String, STREAM)
# Serialised candidate weights, from the learner.
WEIGHTS = Topic(bag_topics.WEIGHTS, UInt8MultiArray, CANDIDATES)
# Published once, when the recorder has received every topic that a replay needs.
RECORDER_READY = Topic("recorder/ready", Bool, LATCHED)
CLOCK = Topic("/clock", Clock, SENSOR)
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, STREAM)
