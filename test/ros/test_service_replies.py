"""A reply waits, without blocking its node, until DDS has discovered the whole client."""

from types import SimpleNamespace

import pytest

from sim2real_ros.ros import service_replies


class MockNode:
    """A node with one service. `writers` and `readers` list the processes of its clients."""

    def __init__(self):
        self.sent, self.retries, self.writers, self.readers = [], [], [1], [1]
        service = SimpleNamespace(srv_name="~/stop", send_response=lambda *r: self.sent.append(r))
        self.services = [service]
        service_replies.defer_early_replies(self)
        self.reply = service.send_response

    def resolve_service_name(self, name):
        return name.replace("~", "/guard")

    def get_publishers_info_by_topic(self, topic, no_mangle):
        assert (topic, no_mangle) == ("rq/guard/stopRequest", True)
        return [SimpleNamespace(endpoint_gid=[n] * 12 + [3] * 4) for n in self.writers]

    def get_subscriptions_info_by_topic(self, topic, no_mangle):
        assert (topic, no_mangle) == ("rr/guard/stopReply", True)
        return [SimpleNamespace(endpoint_gid=[n] * 12 + [4] * 4) for n in self.readers]

    def after(self, _, callback):
        self.retries.append(callback)


@pytest.fixture
def node():
    return MockNode()


def test_a_known_client_is_answered_at_once(node):
    node.reply("stopped", 1)
    assert (node.sent, node.retries) == ([("stopped", 1)], [])


@pytest.mark.parametrize("process", [1, 2])
def test_a_new_client_is_answered_once_its_reader_is_known(node, process):
    node.writers.append(process)
    node.readers.append(3)
    node.reply("stopped", 1)
    node.retries.pop()()
    assert node.sent == []
    node.readers.append(process)
    node.retries.pop()()
    assert (node.sent, node.retries) == ([("stopped", 1)], [])


def test_a_client_that_died_half_discovered_delays_the_others_once(node, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(service_replies, "time", clock)
    node.writers.append(2)
    node.reply("stopped", 1)
    clock.monotonic = lambda: 4.1
    node.retries.pop()()
    node.reply("stopped", 2)
    assert (len(node.sent), node.retries) == (2, [])
