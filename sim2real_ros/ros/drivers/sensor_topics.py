"""Subscriptions to the sensors that are ROS topics, each decoded by its sensor kind."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS
from sim2real_ros.inputs.image_sensor import CameraFrame, FrameSensor
from sim2real_ros.inputs.losses import LossCounter
from sim2real_ros.inputs.pose_sensor import PoseSensor, StampedPose
from sim2real_ros.inputs.sensor_kind import SensorKind, stamp_of
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.ros.cdr import fast_decoder, read_image
from sim2real_ros.ros.drivers.frame_decoder import FrameDecoder
from sim2real_ros.ros.drivers.matched_subscription import (
    MatchedSubscription,
    accepted_types,
    carries_images,
)
from sim2real_ros.ros.drivers.tf_topics import TfTopics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topic_problems import OVERDUE_SECONDS, explain_silence
from sim2real_ros.ros.topics import RECORDED, RECORDED_IMAGES, SENSOR, Topic

# Takes the sensor's name, the decoded reading, and the message's stamp in ns.
SensorCallback = Callable[[str, Any, int], object]
# Takes a camera's name and its frame, in the thread that decodes frames.
FrameCallback = Callable[[str, CameraFrame], object]
_IMAGE_CURE = "Free the processor or the network, or publish smaller or compressed images."


class SensorTopics:
    """One node's subscriptions to sensors other than the joints, and what is wrong with them.

    `kinds` and `topics` give each available sensor's kind and topic by the sensor's name. `tf`
    looks up the frames of poses that `model` lacks.
    """

    def __init__(
        self,
        node: BaseNode,
        kinds: Mapping[str, SensorKind],
        topics: Mapping[str, str],
        model: RobotModel,
    ) -> None:
        self._node = node
        self._kinds = kinds
        self._topics = topics
        self.tf = TfTopics(node, model, self._on_transforms)
        self._fast_decoders = {name: fast_decoder(kind) for name, kind in kinds.items()}
        self._initial_names: list[str] = []
        self._received_at: dict[str, float] = {}
        self._refusals: dict[str, str] = {}
        self._image_losses: dict[str, LossCounter] = {}
        self._decoder: FrameDecoder | None = None
        self._counts = Counter[str]()  # of each sensor's messages since the last `values`
        self._counted_since = time.monotonic()
        self._heard: set[str] = set()

    def decode_frames_in_thread(self, prepare: FrameCallback) -> None:
        """Decode named cameras in a thread, which then calls `prepare`. Call it before `open`."""
        if any(isinstance(kind, FrameSensor) for kind in self._kinds.values()):
            self._prepare_frame = prepare
            self._decoder = FrameDecoder()
            self._node.sweep_callbacks.append(self.deliver_frames)

    def deliver_frames(self) -> None:
        """Pass on the frames that the thread has finished."""
        while self._decoder and self._decoder.finished:
            name, frame = self._decoder.finished.popitem()
            try:
                if isinstance(frame, Exception):
                    raise frame
                self._on_sensor(name, frame, frame.stamp)
                self._refusals.pop(name, None)
            except InputError as error:
                self._refuse(name, error)

    def close(self) -> None:
        """End the thread that decodes frames."""
        if self._decoder:
            self._decoder.close()

    def open(self, names: Iterable[str], on_sensor: SensorCallback) -> None:
        """Subscribe to the sensors that the node needs from its start."""
        self._on_sensor = on_sensor
        self._initial_names = list(names)
        self.add(self._initial_names)

    def add(self, names: Iterable[str]) -> None:
        """Subscribe to those of the named sensors that have no subscription yet."""
        for name in names:
            if name not in self._received_at:
                self._received_at[name] = time.monotonic()
                topic, callback = self._topics[name], partial(self._on_message, name)
                raw = self._fast_decoders[name] is not None
                kind = self._kinds[name]
                if self._decoder and isinstance(kind, FrameSensor):
                    callback, raw = partial(self._on_image, self._decoder, name), True
                losses = LossCounter() if carries_images(kind) else None
                if losses:
                    self._image_losses[name] = losses
                MatchedSubscription(self._node, topic, kind, SENSOR, callback, raw, losses)

    def record(self, write: Callable[[Topic, bytes], object], joint_topic: str) -> None:
        """Pass on the serialised messages of every available sensor: a swap may need any.

        A topic that several sensors share is taken once, and `joint_topic` not at all.
        """
        for topic in dict.fromkeys(self._topics.values()):
            if topic == joint_topic:
                continue
            kinds = [self._kinds[name] for name, other in self._topics.items() if other == topic]
            qos = RECORDED_IMAGES if carries_images(kinds[0]) else RECORDED
            is_pose = any(isinstance(kind, PoseSensor) for kind in kinds)
            callback = partial(self.tf.record_with, write) if is_pose else write
            MatchedSubscription(self._node, topic, kinds[0], qos, callback, raw=True, alone=True)

    def silence_reason(self, name: str) -> str | None:
        """Explain why the named sensor is overdue, or return None if it is not."""
        if time.monotonic() - self._received_at[name] < OVERDUE_SECONDS:
            return None
        topic = self._node.resolve_topic_name(self._topics[name])
        types = accepted_types(self._node, topic, self._kinds[name])
        return explain_silence(self._node, topic, types)

    def problems(self, also: Iterable[str]) -> list[str]:
        """Describe refused messages, and periodic sensors that are overdue or lose images.

        Those sensors are the ones given to `open`, and `also`.
        """
        names = dict.fromkeys([*self._initial_names, *also])
        periodic = [name for name in names if self._kinds[name].periodic]
        absences = [self.silence_reason(name) or self._loss_reason(name) for name in periodic]
        return [printable(problem) for problem in [*absences, *self._refusals.values()] if problem]

    def values(self) -> dict[str, object]:
        """Return each named sensor's rate and age, and each camera's losses, for /diagnostics."""
        values: dict[str, object] = {}
        now = time.monotonic()
        seconds, self._counted_since = now - self._counted_since, now
        counts, self._counts = self._counts, Counter()
        self._heard.update(counts)
        for name in (name for name in self._received_at if name not in BUILT_IN_SENSORS):
            values[f"{name}_topic"] = self._topics[name]
            values[f"{name}_rate_hz"] = round(counts[name] / seconds, 1)
            if name in self._heard:
                values[f"{name}_age_s"] = round(now - self._received_at[name], 3)
        for name, losses in self._image_losses.items():
            values |= {f"{name}_frames": losses.received, f"{name}_frames_lost": losses.lost}
        return values

    def _loss_reason(self, name: str) -> str | None:
        losses = self._image_losses.get(name)
        if not (losses and (share := losses.recent_share)):
            return None
        return f"{share:.0%} of the {name} frames on {self._topics[name]} are lost. {_IMAGE_CURE}"

    def _on_image(self, decoder: FrameDecoder, name: str, topic: Topic, content: bytes) -> None:
        self._note_arrival(name)
        self.deliver_frames()
        if decoder.submit(name, partial(self._decode_frame, name, topic.type, content)):
            self._image_losses[name].drop()

    def _decode_frame(self, name: str, message_type: Any, content: bytes) -> CameraFrame:
        frame = self._kinds[name].decode(read_image(content, message_type))
        self._prepare_frame(name, frame)
        return frame

    def _note_arrival(self, name: str) -> None:
        self._received_at[name] = time.monotonic()
        self._counts[name] += 1

    def _on_message(self, name: str, _: Topic, message: Any) -> None:
        """Decode and deliver a message. A bad one is dropped, and must not end the control loop."""
        self._note_arrival(name)
        try:
            if decode := self._fast_decoders[name]:
                reading, stamp = decode(message)
            else:
                reading, stamp = self._kinds[name].decode(message), stamp_of(message)
            if type(reading) is StampedPose and not (reading := self.tf.offer(name, reading)):
                return
            self._on_sensor(name, reading, stamp)
            self._refusals.pop(name, None)
        except InputError as error:
            self._refuse(name, error)

    def _on_transforms(self, name: str) -> None:
        """Deliver a sensor's pose that has been waiting for TF, if it can now be placed."""
        try:
            if pose := self.tf.take(name):
                self._on_sensor(name, pose, pose.stamp)
                self._refusals.pop(name, None)
        except InputError as error:
            self._refuse(name, error)

    def _refuse(self, name: str, error: InputError) -> None:
        refusal = f"a message on {self._topics[name]} was refused, as {error}"
        self._refusals[name] = refusal
        self._node.get_logger().warning(printable(refusal), throttle_duration_sec=5)
