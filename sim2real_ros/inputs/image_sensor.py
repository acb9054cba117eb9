"""The sensor kinds `image` and `depth`, and the frames that they decode."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from sim2real_ros.core.schema import Positive
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.images import to_depths, to_pixels
from sim2real_ros.inputs.sensor_kind import MessageFields, SensorKind, stamp_of
from sim2real_ros.robot.model import RobotModel

_BLANK_SHAPE = (480, 640)  # rows, columns


@snapshot_state("camera_frame")
class CameraFrame:
    """One image of a named camera, and the values that observation terms have made of it.

    A snapshot stores only its `stamp` (ns) and `checksum`, by which a replay finds it in the bag.
    """

    stamp: int
    checksum: int
    _pixels_cache: NDArray[Any] | None
    _term_values_cache: list[tuple[object, NDArray[Any]]] | None

    def __init__(self, stamp: int, pixels: NDArray[Any]) -> None:
        self.stamp = stamp
        self.checksum = zlib.crc32(np.ascontiguousarray(pixels).data)
        self._pixels_cache = pixels
        self._term_values_cache = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the terms' values, since another process has terms of its own."""
        return vars(self) | {"_term_values_cache": None}

    @property
    def pixels(self) -> NDArray[Any]:
        """Colour as (rows, columns, 3) RGB bytes, or depth as (rows, columns) in m."""
        if self._pixels_cache is None:
            raise LookupError("a snapshot's camera frame has not been given its pixels")
        return self._pixels_cache

    @property
    def term_values(self) -> list[tuple[object, NDArray[Any]]]:
        """Each term that has read this frame, with its value."""
        if self._term_values_cache is None:
            self._term_values_cache = []
        return self._term_values_cache

    def take_pixels_from(self, other: "CameraFrame") -> None:
        """Complete a frame from a snapshot with the pixels of its message."""
        self._pixels_cache = other._pixels_cache


class FrameSensor(SensorKind):
    """Base of the kinds that decode raw or compressed images to a `CameraFrame`."""

    message_types = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")

    @override
    def encode(self, reading: CameraFrame) -> MessageFields:
        is_depth = reading.pixels.ndim == 2
        pixels = np.ascontiguousarray(reading.pixels, "<f4" if is_depth else np.uint8)
        size = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels[0].nbytes}
        encoding = "32FC1" if is_depth else "rgb8"
        return {**size, "encoding": encoding, "data": pixels.ravel().view(np.uint8)}

    @override
    def frame_id(self, reading: CameraFrame, model: RobotModel) -> str:
        return "camera"

    @override
    def checksum(self, reading: CameraFrame) -> int:
        return reading.checksum


class ImageSensor(FrameSensor):
    """A colour or grey camera, whose images are decoded to RGB."""

    @override
    def decode(self, message: Any) -> CameraFrame:
        return CameraFrame(stamp_of(message), to_pixels(message))

    @override
    def blank(self) -> CameraFrame:
        return CameraFrame(0, np.zeros((*_BLANK_SHAPE, 3), np.uint8))


class DepthSensor(FrameSensor):
    """A depth camera, whose images are decoded to m.

    Attributes:
        unit: One count of a 16-bit image, in m. An image of floats is always in m.
    """

    unit: Positive = 0.001

    @override
    def decode(self, message: Any) -> CameraFrame:
        return CameraFrame(stamp_of(message), to_depths(message, self.unit))

    @override
    def blank(self) -> CameraFrame:
        return CameraFrame(0, np.ones(_BLANK_SHAPE, np.float32))
