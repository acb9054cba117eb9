import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.ros.sim_time import SimTime


@pytest.mark.parametrize("rate", [0.2, 2])
def test_time_follows_the_simulator_and_runs_on_wall_time_once_that_stalls(rate):
    clock = SimTime(max_pause=0.06, wall=100)
    for step in range(101):
        clock.on_clock(5 + rate * step / 100, 100 + step / 100)
    assert clock.at(101) == pytest.approx(100 + rate, abs=0.02)
    assert clock.at(101.05) - clock.at(101) < 0.001
    assert clock.at(103) - clock.at(102) == pytest.approx(1, abs=0.002)


@given(st.lists(st.tuples(st.floats(0, 1e6), st.floats(1e-3, 1)), max_size=20))
def test_time_increases_whatever_the_simulator_publishes(readings):
    clock, wall = SimTime(max_pause=0.06, wall=0), 0
    for reading, interval in readings:
        before = clock.at(wall)
        wall += interval
        clock.on_clock(reading, wall)
        assert clock.at(wall) > before
