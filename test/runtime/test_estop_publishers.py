"""When the ROS graph shows that an e-stop's publisher is lost."""

import pytest

from sim2real_ros.runtime.estop_publishers import EstopPublishers


@pytest.mark.parametrize(
    ("looks", "lost_at"),
    [
        pytest.param("a a! a a a a", [], id="it publishes on a change"),
        pytest.param("a! a - - b b", [2], id="it exits"),
        pytest.param("a! b b b b b", [4], id="a silent one replaces it"),
        pytest.param("a! ab ab! b b! b b b", [], id="a killed one lingers beside a periodic one"),
        pytest.param("a! ab ab! b b b b b", [6], id="it leaves a newer one that is silent"),
        pytest.param("a! ab b! b b b b", [5], id="it speaks as it leaves a silent one"),
        pytest.param("ab! ac! ad! ae! af! a! a! a", [], id="visitors come and go"),
        pytest.param("a! ab! a a a a a", [5], id="only the killed one is left"),
        pytest.param("a! ab! a a! a a a a", [], id="a visitor leaves a periodic one"),
        pytest.param("a! ab a a a a a", [], id="a silent visitor leaves"),
        pytest.param("- -! -", [1], id="it speaks once and is gone"),
    ],
)
def test_a_publisher_is_lost_when_the_one_that_spoke_has_gone(looks, lost_at):
    """Each look is half a second: the publishers, and "!" if a message came before it."""
    publishers, lost = EstopPublishers(), []
    for number, look in enumerate(looks.split()):
        if "!" in look:
            publishers.on_message()
        if publishers.lost(look.strip("!-"), number / 2):
            lost.append(number)
    assert lost == lost_at
