"""The limits that can be changed while the graph runs, and the rule against loosening them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sim2real_ros.files.schema import per_joint
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits


def in_force(limits: SafetyLimits, key: str) -> Vector:
    """Infinity for no limit."""
    value = getattr(limits, key)
    return np.asarray(math.inf if value is None else value, float)


def loosened(changes: Mapping[str, Any], before: SafetyLimits, after: SafetyLimits) -> str | None:
    """The first key that would allow more, or that asks for more than the model's limit gives."""
    for key, value in changes.items():
        old, new = in_force(before, key), in_force(after, key)
        asked = per_joint(math.inf if value is None else value, before.joints, key, math.inf)
        if (new > old).any() or ((new == old).all() and (asked > old).any()):
            return key
    return None
