"""The names in a bag of the runtime's own topics, relative to its namespace."""

import json
import math
from typing import TYPE_CHECKING

from sim2real_ros.robot.signals import Vector, all_finite

if TYPE_CHECKING:
    from sim2real_ros.runtime.tick_result import TickResult

STATE, TICK, OUTCOME = "guard/state", "policy/tick", "task/outcome"
SETPOINT, COMMAND, WEIGHTS = "policy/setpoint", "guard/command", "residual/weights"
# The simulator's own judgement of an episode of `eval`.
TRIAL = "sim/trial"
LIVE, SHADOW = "policy/live", "policy/shadow"
JOURNALS = {"policy": "policy/journal", "guard": "guard/journal"}
# A running graph would act on these, so that a bag has them under other names.
_OBEYED = (SETPOINT, COMMAND, WEIGHTS, LIVE, "guard/phase", "policy/delay", "task/part_request")
# The bag has an image already, so a tick's record leaves out an observation longer than this.
MAX_RECORDED_OBSERVATION = 4096


def recorded_name(namespace: str, topic: str) -> str:
    if topic.startswith("/"):
        return topic
    return f"{namespace.rstrip('/')}/{'recorded/' * (topic in _OBEYED)}{topic}"


def encode_tick_record(tick: "TickResult", own: str) -> str:
    """`own` is the fingerprint of the deployment's policy."""
    small = tick.observation is not None and tick.observation.size <= MAX_RECORDED_OBSERVATION
    record = {
        "tick": tick.number,
        "stamp": tick.setpoint.stamp,
        "phase": tick.phase,
        "fingerprint": tick.policy_origin or own,
        "residual_version": tick.residual_version,
        "observation": tick.observation if small else None,
        "action": tick.action,
        "tracking_version": tick.tracking_version,
        "correction": tick.correction,
        "residual_action": tick.residual_action,
        "residual_torque": tick.residual_torque,
    }
    return json.dumps(record, default=_listed)


def _listed(values: Vector) -> list[float | None]:
    """JSON has no NaN."""
    each = values.tolist()
    return each if all_finite(values) else [x if math.isfinite(x) else None for x in each]
