"""Colour and depth images as observation terms."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator
from typing_extensions import override

from sim2real_ros.core.schema import Count, NonNegative, Number, Ordered, Positive
from sim2real_ros.inputs.built_in import CAMERA
from sim2real_ros.inputs.image_sensor import CameraFrame, DepthSensor, FrameSensor, ImageSensor
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Requirement, SensorTerm
from sim2real_ros.robot.signals import Vector

Side = Annotated[Count, Field(ge=1, le=4096)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Interpolation = Literal["area", "linear", "nearest", "nearest_exact", "cubic"]
# OpenCV's code for each flip.
_FLIPS = {"vertical": 0, "horizontal": 1, "both": -1}


class FrameTerm(SensorTerm):
    """Base of a term that crops, resizes and flips a camera's frame, in that order.

    Its value depends on the frame alone, so it is computed once, and ahead of the tick if the
    frame's receiver calls `value_for`.

    Attributes:
        width: Of the result, in pixels, like `height`.
        axes: The result's shape: "chw" is (channels, height, width), "hwc" has the channels last.
        crop: Left, top, right and bottom, as fractions of the image, so it suits any resolution.
        resize: OpenCV's interpolation method.
        flip: "vertical" turns the rows upside down, as some simulators deliver them.
    """

    sensor_kind: ClassVar[type[FrameSensor]]

    width: Side
    height: Side
    axes: Literal["chw", "hwc"] = "chw"
    crop: tuple[Fraction, Fraction, Fraction, Fraction] = (0.0, 0.0, 1.0, 1.0)
    resize: Interpolation = "area"
    flip: Literal["vertical", "horizontal", "both"] | None = None

    @model_validator(mode="after")
    def _check_crop(self) -> "FrameTerm":
        left, top, right, bottom = self.crop
        if left >= right or top >= bottom:
            raise ValueError("should have its crop as [left, top, right, bottom], and not empty")
        return self

    @abstractmethod
    def normalised(self, pixels: NDArray[Any]) -> Vector:
        """Return a frame's values as (height, width, channels), before scaling and clipping."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return self._in_axes(self.normalised(self.reading(situation).pixels))

    @override
    def value(self, situation: Situation) -> Vector:
        return self.value_for(self.reading(situation))

    def value_for(self, frame: CameraFrame) -> NDArray[Any]:
        """Return the term's value for a frame: read-only float32, which a graph takes uncopied."""
        for term, value in frame.term_values:
            if term is self:
                return value
        scaled = self.scale_and_clip(self._in_axes(self.normalised(frame.pixels)))
        value = np.ascontiguousarray(scaled, np.float32)
        value.flags.writeable = False
        frame.term_values.append((self, value))
        return value

    def _in_axes(self, values: Vector) -> Vector:
        return values if self.axes == "hwc" else values.transpose(2, 0, 1)

    def _cropped(self, pixels: NDArray[Any]) -> NDArray[Any]:
        left, top, right, bottom = np.round(np.tile(pixels.shape[1::-1], 2) * self.crop).astype(int)
        left, top = min(left, pixels.shape[1] - 1), min(top, pixels.shape[0] - 1)
        return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]

    def _resized(self, pixels: NDArray[Any]) -> NDArray[Any]:
        # Imported here, so that the guard, which reads bundles too, does not load OpenCV.
        import cv2

        method = getattr(cv2, f"INTER_{self.resize.upper()}")
        resized = cv2.resize(pixels, (self.width, self.height), interpolation=method)
        return np.asarray(cv2.flip(resized, _FLIPS[self.flip]) if self.flip else resized)


class ImageTerm(FrameTerm):
    """A camera's image, normalised to (pixel / 255 - mean) / std.

    Attributes:
        source: The name of an image sensor, or "camera" for `robot.camera`.
        channels: The result's colour channels.
        mean: For all channels or for each, like `std`.
    """

    sensor_kind = ImageSensor

    source: str = CAMERA
    channels: Literal["rgb", "bgr", "grey"] = "rgb"
    mean: Number | list[Number] = 0.0
    std: Positive | list[Positive] = 1.0

    @model_validator(mode="after")
    def _check_channels(self) -> "ImageTerm":
        count = 1 if self.channels == "grey" else 3
        if any(isinstance(stat, list) and len(stat) != count for stat in (self.mean, self.std)):
            raise ValueError(f"should have one mean and one std, or {count} of each")
        return self

    @model_serializer(mode="wrap")
    def _with_layout(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Always state these two keys: release manifests hash them even at their defaults."""
        return dump(self) | {"channels": self.channels, "axes": self.axes}

    @property
    def needs(self) -> tuple[Requirement, ...]:  # type: ignore[override]
        """The built-in inputs that it reads, which depend on its source."""
        return ("camera",) if self.source == CAMERA else ()

    @property
    @override
    def named_sensors(self) -> dict[str, type[SensorKind]]:
        return {} if self.source == CAMERA else super().named_sensors

    @override
    def raw(self, situation: Situation) -> Vector:
        if self.source == CAMERA:
            return self._in_axes(self.normalised(situation.senses.image))
        return super().raw(situation)

    @override
    def value(self, situation: Situation) -> Vector:
        if self.source == CAMERA:
            return self.scale_and_clip(self.raw(situation))
        return super().value(situation)

    @override
    def normalised(self, pixels: NDArray[Any]) -> Vector:
        import cv2

        resized = self._resized(self._cropped(pixels))
        if self.channels == "grey":
            resized = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)[..., None]
        ordered = resized[..., ::-1] if self.channels == "bgr" else resized
        return (ordered / 255 - np.array(self.mean)) / np.array(self.std)


class DepthTerm(FrameTerm):
    """A depth camera's image with one channel, normalised to (depth in m - mean) / std.

    Attributes:
        range: The nearest and the furthest depth, in m. Depths are clipped to it before resizing.
        invalid: The depth (m) of a pixel with no reading: zero, NaN, or without a `range`
            infinite. By default it is the far end of `range`, or zero if there is none.
    """

    sensor_kind = DepthSensor

    resize: Interpolation = "nearest"
    range: Annotated[tuple[NonNegative, Positive], Ordered] | None = None
    invalid: Number | None = None
    mean: Number = 0.0
    std: Positive = 1.0

    @override
    def normalised(self, pixels: NDArray[Any]) -> Vector:
        depths = self._cropped(pixels)
        # Invalid pixels are replaced first wherever resizing would mix them with their neighbours.
        if self.resize.startswith("nearest"):
            depths = self._cleaned(self._resized(depths))
        else:
            depths = self._resized(self._cleaned(depths))
        return (depths[..., None].astype(float) - self.mean) / self.std

    def _cleaned(self, depths: NDArray[Any]) -> NDArray[Any]:
        """In ROS, -inf is a depth too near to measure, and +inf one too far."""
        measured = (depths > 0) & (depths < np.inf)
        fill = 0.0
        if self.range:
            measured |= np.isinf(depths)
            depths, fill = depths.clip(*self.range), self.range[1]
        fill = fill if self.invalid is None else self.invalid
        return np.where(measured, depths, np.float32(fill))
