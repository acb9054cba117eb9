import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.ros.sim_time import SimTime


@pytest.mark.parametrize("pace", [0.2, 2])
def test_it_keeps_the_simulators_pace_and_then_the_walls(pace):
    time = SimTime(patience=0.06, wall=100)
    for step in range(101):
        time.on_clock(5 + pace * step / 100, 100 + step / 100)
    assert time.at(101) == pytest.approx(100 + pace, abs=0.02)
    assert time.at(101.05) - time.at(101) < 0.001
    assert time.at(103) - time.at(102) == pytest.approx(1, abs=0.002)


@given(st.lists(st.tuples(st.floats(0, 1e6), st.floats(1e-3, 1)), max_size=20))
def test_it_rises_whatever_the_clock_does(readings):
    time, wall = SimTime(patience=0.06, wall=0), 0
    for reading, later in readings:
        before, wall = time.at(wall), wall + later
        time.on_clock(reading, wall)
        assert time.at(wall) > before
