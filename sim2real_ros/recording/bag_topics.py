"""The runtime's own topics as bags name them, and the JSON that the tick topic carries."""

import json
import math
from typing import TYPE_CHECKING

from sim2real_ros.robot.signals import Vector, all_finite

# Every node imports this module, and most start sooner without this import.
if TYPE_CHECKING:
    from sim2real_ros.runtime.tick_result import TickResult

# These names are relative to the graph's namespace.
STATE = "guard/state"
COMMAND = "guard/command"
SETPOINT = "policy/setpoint"
TICK = "policy/tick"
LIVE = "policy/live"
SHADOW = "policy/shadow"
OUTCOME = "task/outcome"
WEIGHTS = "residual/weights"
# The simulator's ground truth for an episode of `eval`.
TRIAL = "sim/trial"
JOURNALS = {"policy": "policy/journal", "guard": "guard/journal"}
# A running graph would act on these topics if a bag were played, so bags rename them.
_RENAMED = (SETPOINT, COMMAND, WEIGHTS, LIVE, "guard/phase", "policy/delay", "task/part_request")
# A tick's record omits an observation with more values. It is an image, which the bag already has.
MAX_RECORDED_OBSERVATION = 4096


def recorded_name(namespace: str, topic: str) -> str:
    """Return a topic's absolute name in a bag. Topics that a graph obeys go under `recorded/`."""
    if topic.startswith("/"):
        return topic
    return f"{namespace.rstrip('/')}/{'recorded/' if topic in _RENAMED else ''}{topic}"


def encode_tick_record(tick: "TickResult", initial_fingerprint: str) -> str:
    """Describe a tick in JSON. `initial_fingerprint` is that of the deployment's own policy."""
    small = tick.observation is not None and tick.observation.size <= MAX_RECORDED_OBSERVATION
    record = {
        "tick": tick.number,
        "stamp": tick.setpoint.stamp,
        "phase": tick.phase,
        "fingerprint": tick.policy_origin or initial_fingerprint,
        "residual_version": tick.residual_version,
        "observation": tick.observation if small else None,
        "action": tick.action,
        "tracking_version": tick.tracking_version,
        "correction": tick.correction,
        "residual_action": tick.residual_action,
        "residual_torque": tick.residual_torque,
    }
    return json.dumps(record, default=_to_json_list)


def _to_json_list(vector: Vector) -> list[float | None]:
    """Write a value that is not finite as null, since JSON has no NaN."""
    values = vector.tolist()
    return values if all_finite(vector) else [x if math.isfinite(x) else None for x in values]
