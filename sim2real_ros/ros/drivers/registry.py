"""The one place where a node's driver is chosen."""

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.ros.drivers.base import Driver
from sim2real_ros.ros.drivers.topic_driver import TopicDriver
from sim2real_ros.ros.node import BaseNode


def make_driver(node: BaseNode, loaded: LoadedDeployment) -> Driver:
    """Build the deployment's driver for one node. No connection is opened yet."""
    return TopicDriver(node, loaded)
