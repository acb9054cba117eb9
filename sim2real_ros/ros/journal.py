"""Publishes a runtime's journal on a topic, for the recorder."""

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.recording.journal import PAGE_SECONDS, Journal
from sim2real_ros.ros.cdr import write_string
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import Topic
from sim2real_ros.runtime.events import JournalledRuntime, Output


def open_journal(
    node: BaseNode, loaded: LoadedDeployment, runtime: JournalledRuntime[Output], topic: Topic
) -> Journal[Output]:
    """Wrap a runtime in a journal, which records nothing if `record.enabled` is false.

    The node should call `publish_page` after each tick. A timer does so while there are no ticks.
    """
    if not loaded.deployment.record.enabled:
        return Journal(runtime, loaded.sensors, None)
    publisher = node.advertise(topic)
    journal = Journal(runtime, loaded.sensors, lambda page: publisher.publish(write_string(page)))
    node.every(PAGE_SECONDS, lambda: journal.publish_page(node.now(), 2 * PAGE_SECONDS))
    return journal
