"""Converts a journal page from format 2 to format 3, which only adds attributes to snapshots."""

import base64
from functools import partial
from operator import itemgetter
from typing import Any

_GUARD_MODEL = ["fixed", "", ["guard", "model"]]


def _initial(names: str) -> dict[str, Any]:
    """Give these attributes the values that a runtime starts with; see recording/snapshot.py."""
    return {name: ["initial"] for name in names.split()}


def _zeros(dtype: str, stored: dict[str, Any]) -> list[Any]:
    """Return a stored array with a zero for each joint of a tracking monitor."""
    shape = stored["measured"][2]
    return ["array", dtype, shape, "C", base64.b64encode(bytes(shape[0] * int(dtype[2:]))).decode()]


# For each class, the attributes that format 3 adds, and their stored values in an older run. A
# function takes its value from the object's other attributes.
ADDED: dict[str, dict[str, Any]] = {
    "command_limiter": _initial("sag_share"),
    "contact_estimator": _initial("judged_load unfit_ratio weight"),
    "delay_compensation": _initial("model_servo repeats"),
    "imu": _initial("frame has_gyro"),
    "imu_monitor": _initial("last_quaternion missing_gyro missing_orientation"),
    "input_buffer": {"follows_script": True},
    "input_monitor": _initial("driver_fault encoders missing_inputs"),
    "interlocks": _initial("estop_repeats inactive_controllers unheard_estops"),
    "joint_monitor": _initial("commanded lateness overspeed pause"),
    "joint_sample": {"derived": None},
    "joint_state_assembler": _initial("endless fixed layout sources"),
    "latency_compensator": _initial("model_servo repeats"),
    "load_monitor": {"sign_test": None},
    "motion": {
        "dead_joints": None,
        "grip_effort": ["initial"],
        "hold": None,
        "model": _GUARD_MODEL,
    },
    "running_stop": _initial(
        "away ended found_at gripping has_drive highest left_to_driver let_go_at lowest "
        "moving_lead near resting_lead seen_lead sent settling_lead"
    ),
    "safety_limits": _initial(
        "efforts_include_gravity fingers weak weight_share wheels wrench_sign_stated"
    ),
    "stop_controller": _initial("effort_hold grip gripped_at weight_share"),
    "stop_trajectory": {"retreats": False},
    "tracking_monitor": {
        "error_at_change": partial(_zeros, "<f8"),
        "ignored_since": itemgetter("stuck_since"),
        "model": _GUARD_MODEL,
        "overloaded": partial(_zeros, "|b1"),
        "sag_share": 1.0,
    },
    "wrench": {"frame": ""},
    "wrench_monitor": {"absent_torques": 0, "frame": ""},
}


def add_format_3_state(page: dict[str, Any]) -> dict[str, Any]:
    """Return a page of format 2 in format 3."""
    objects = page["snapshot"]
    snapshot = objects and [[name, _completed(name, stored)] for name, stored in objects]
    return page | {"format": 3, "snapshot": snapshot}


def _completed(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    added = ADDED.get(name, {}).items()
    return stored | {key: value(stored) if callable(value) else value for key, value in added}
