"""A station's journal, published for the recorder."""

from typing import TypeVar

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.recording.journal import PAGE_SECONDS, Journal, Station
from sim2real_ros.ros.cdr import write_string
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import Topic

Result = TypeVar("Result")


def open_journal(
    node: BaseNode, loaded: LoadedDeployment, station: Station[Result], topic: Topic
) -> Journal[Result]:
    """The node turns its pages just after a tick; the timer is for when there are none."""
    if not loaded.deployment.record.enabled:
        return Journal(station, None)
    publisher = node.advertise(topic)
    journal = Journal(station, lambda page: publisher.publish(write_string(page)))
    node.every(PAGE_SECONDS, lambda: journal.publish_page(node.now(), 2 * PAGE_SECONDS))
    return journal
