"""An arm's driver at 500 Hz, or a camera of 640 by 480 at 30 Hz, that numbers its messages.

python -m replays.firehose joints|camera DEPLOYMENT

On SIGTERM the driver prints the latency of each command, in s.
"""

import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
from sensor_msgs.msg import Image, JointState

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import stamp_of
from sim2real_ros.robot import signals
from sim2real_ros.ros import convert
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.topics import NEWEST, Topic


def main() -> None:
    loaded, ended, latencies = load_deployment(Path(sys.argv[2])), [], []
    robot, rng = loaded.deployment.robot, np.random.default_rng(0)
    signal.signal(signal.SIGTERM, lambda *_: ended.append(True))
    with GraphClient("/") as remote:
        if sys.argv[1] == "camera":
            scene = np.linspace(40, 200, 640)[None, :, None] + rng.normal(0, 3, (480, 640, 3))
            message = convert.from_frame(signals.Image(0, scene.astype(np.uint8)), 0)
            publisher, period = remote.node.create_publisher(Image, robot.camera, 5), 1 / 30
        else:
            home = loaded.bundle.servo.home.tolist()
            message = JointState(
                name=loaded.model.joints, position=home, velocity=[0.0] * len(home)
            )
            publisher = remote.node.create_publisher(JointState, robot.joint_states, NEWEST)
            period = 1 / 500

            def obey(command: JointState) -> None:
                latencies.append((time.time_ns() - stamp_of(command)) / 1e9)
                message.position = command.position

            remote.subscribe(Topic(robot.command_topics[0], JointState, NEWEST), obey)
        numbers = iter(range(10**9))

        def publish() -> None:
            message.header = convert.header(time.time_ns(), str(next(numbers)))
            publisher.publish(message)

        remote.node.create_timer(period, publish)
        remote.wait(lambda: ended, 3600)
    print(json.dumps(latencies))


if __name__ == "__main__":
    main()
