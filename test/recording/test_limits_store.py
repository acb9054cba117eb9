"""Which limits a restart has undone."""

import pytest

from sim2real_ros.recording.limits_store import LimitsStore

NAME = "limits.velocity"


@pytest.fixture
def run(tmp_path):
    """Runs the guard's store once, and returns the limits that are undone at its end."""

    def run_once(start, set_to=None, enabled=False, given=False):
        store = LimitsStore(tmp_path / "limits.yaml", pytest.fail)
        store.on_start({NAME: start}, {NAME: start} if given else {})
        if set_to is not None:
            store.on_set({NAME: set_to})
        if enabled:
            store.on_enabled()
        store.close()
        return store.undone

    return run_once


@pytest.mark.parametrize(
    ("last_run", "now", "undone"),
    [
        (0.5, 1.0, True),
        (0.5, 0, True),
        ({"a": 0.5, "b": 2.0}, 1.0, True),
        (0.5, {"a": 0.5, "b": 0}, True),
        (0.5, 0.5, False),
        (2.0, 1.0, False),
        (0, 1.0, False),
        ({"a": 0.5, "b": 1.0}, {"b": 1.0, "c": 2.0}, False),
    ],
)
def test_only_a_limit_that_is_looser_now_is_undone(run, last_run, now, undone):
    assert run(1.0, set_to=last_run) == {}
    assert run(now) == ({NAME: last_run} if undone else {})


def test_it_is_said_at_each_start_until_the_robot_has_moved(run):
    run(0.5, given=True, enabled=True)
    assert run(1.0) == run(1.0, enabled=True) == {NAME: 0.5}
    assert run(1.0) == {}


def test_setting_it_again_ends_the_notice_for_that_run(run):
    run(1.0, set_to=0.5)
    assert run(1.0, set_to=0.4, enabled=True) == {}
    assert run(0.7, given=True) == {NAME: 0.4}
