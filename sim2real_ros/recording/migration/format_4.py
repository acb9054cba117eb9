"""Converts a journal page from format 3 to format 4, which differ in their snapshots."""

from typing import Any

from sim2real_ros.recording.migration.additions import Additions, initial, with_additions

_EMPTY_LIST = ["list", []]

ADDED: Additions = {
    "ab_trial": {
        "baseline_outcomes": _EMPTY_LIST,
        "candidate_outcomes": _EMPTY_LIST,
        "gain_shown": False,
    },
    "deployed_policy": {"forced": False},
    "input_buffer": initial("poses"),
    "insertion_task": initial("free_air_force seat_check"),
    "policy_runtime": {"scene_resets": False},
    "probation": {
        "ignoring_seconds": 0.0,
        "moved_in_start": None,
        "moved_to": None,
        "still_seconds": 0.0,
    },
    "provenance": {"setup_json": ""},
    "reset_sequence": {"ended_at": None, "gripper_deadline": 0.0},
    "term_stack": {"newest_cache": None},
    "tracking_residual": {"attempt_ended": False},
    "weights": {"replaces": 0},
}
# What snapshots no longer store. Restoring ignores it.
DROPPED = {"term_stack": {"newest"}}


def add_format_4_state(page: dict[str, Any]) -> dict[str, Any]:
    """Return a page of format 3 in format 4."""
    page = with_additions(page, 4, ADDED)
    return with_additions(page, 4, {"term_stack": {"input": _input_with_history}})


def _input_with_history(stack: dict[str, Any]) -> Any:
    """Keep a stored input only if it holds more than the newest values."""
    stored = stack["input"]
    return stored if stored and stored[2] != [stack["frame_size"]] else None
