"""Converts a journal page from format 2 to format 3, which only adds attributes to snapshots."""

import base64
from functools import partial
from operator import itemgetter
from typing import Any

from sim2real_ros.recording.migration.additions import Additions, initial, with_additions

_GUARD_MODEL = ["fixed", "", ["guard", "model"]]


def _zeros(dtype: str, stored: dict[str, Any]) -> list[Any]:
    """Return a stored array with a zero for each joint of a tracking monitor."""
    shape = stored["measured"][2]
    return ["array", dtype, shape, "C", base64.b64encode(bytes(shape[0] * int(dtype[2:]))).decode()]


ADDED: Additions = {
    "command_limiter": initial("sag_share"),
    "contact_estimator": initial("judged_load unfit_ratio weight"),
    "delay_compensation": initial("model_servo repeats"),
    "imu": initial("frame has_gyro"),
    "imu_monitor": initial("last_quaternion missing_gyro missing_orientation"),
    "input_buffer": {"follows_script": True},
    "input_monitor": initial("driver_fault encoders missing_inputs"),
    "interlocks": initial("estop_repeats inactive_controllers unheard_estops"),
    "joint_monitor": initial("commanded lateness overspeed pause"),
    "joint_sample": {"derived": None},
    "joint_state_assembler": initial("endless fixed layout sources"),
    "latency_compensator": initial("model_servo repeats"),
    "load_monitor": {"sign_test": None},
    "motion": {
        "dead_joints": None,
        "grip_effort": ["initial"],
        "hold": None,
        "model": _GUARD_MODEL,
    },
    "running_stop": initial(
        "away ended found_at gripping has_drive highest left_to_driver let_go_at lowest "
        "moving_lead near resting_lead seen_lead sent settling_lead"
    ),
    "safety_limits": initial(
        "efforts_include_gravity fingers weak weight_share wheels wrench_sign_stated"
    ),
    "stop_controller": initial("effort_hold grip gripped_at weight_share"),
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
    return with_additions(page, 3, ADDED)
