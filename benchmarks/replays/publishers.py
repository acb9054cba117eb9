"""A mock arm driver (500 Hz) or camera (640 by 480, 30 Hz) that numbers its messages.

python -m replays.publishers joints|camera DEPLOYMENT

On SIGTERM the driver prints the latency of each command, in s.
"""

import itertools
import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Header

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import CAMERA
from sim2real_ros.inputs.sensor_kind import header_fields, stamp_of
from sim2real_ros.robot import signals
from sim2real_ros.ros import convert
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.topics import NEWEST, Topic


def main() -> None:
    """Publish until SIGTERM. Each message has its number as its `frame_id`."""
    loaded = load_deployment(Path(sys.argv[2]))
    ended, latencies = [], []
    robot, rng = loaded.deployment.robot, np.random.default_rng(0)
    signal.signal(signal.SIGTERM, lambda *_: ended.append(True))
    with GraphClient("/") as client:
        if sys.argv[1] == "camera":
            scene = np.linspace(40, 200, 640)[None, :, None] + rng.normal(0, 3, (480, 640, 3))
            fields = loaded.sensors[CAMERA].encode(signals.Image(0, scene.astype(np.uint8)))
            message = convert.to_message(Image, fields)
            publisher, period = client.node.create_publisher(Image, robot.camera, 5), 1 / 30
        else:
            home = loaded.bundle.servo.home.tolist()
            message = JointState(
                name=loaded.model.joints, position=home, velocity=[0.0] * len(home)
            )
            publisher = client.node.create_publisher(JointState, robot.joint_states, NEWEST)
            period = 1 / 500

            def on_command(command: JointState) -> None:
                latencies.append((time.time_ns() - stamp_of(command)) / 1e9)
                message.position = command.position

            client.subscribe(Topic(robot.command_topics[0], JointState, NEWEST), on_command)
        numbers = itertools.count()

        def publish() -> None:
            header = header_fields(time.time_ns(), str(next(numbers)))
            message.header = convert.to_message(Header, header)
            publisher.publish(message)

        client.node.create_timer(period, publish)
        client.wait(lambda: ended, 3600)
    print(json.dumps(latencies))


if __name__ == "__main__":
    main()
