"""Converts a journal page from format 3 to format 4, which only adds attributes to snapshots."""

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
    "reset_sequence": {"ended_at": None},
    "tracking_residual": {"attempt_ended": False},
    "weights": {"replaces": 0},
}


def add_format_4_state(page: dict[str, Any]) -> dict[str, Any]:
    """Return a page of format 3 in format 4."""
    return with_additions(page, 4, ADDED)
