"""The camera's image as an observation term."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import override

from sim2real_ros.core.schema import Count, Number, Positive
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.signals import Vector

Side = Annotated[Count, Field(ge=1, le=4096)]
Fraction = Annotated[Number, Field(ge=0, le=1)]


class ImageTerm(Term):
    """The camera's image: cropped, resized, and normalised to (pixel / 255 - mean) / std.

    Attributes:
        width: Of the result, in pixels, like `height`.
        channels: The result's colour channels.
        axes: The result's shape: "chw" is (channels, height, width), "hwc" has the channels last.
        crop: Left, top, right and bottom, as fractions of the image, so it suits any resolution.
        resize: OpenCV's interpolation method.
        mean: For all channels or for each, like `std`.
    """

    needs = ("camera",)

    width: Side
    height: Side
    channels: Literal["rgb", "bgr", "grey"]
    axes: Literal["chw", "hwc"]
    crop: tuple[Fraction, Fraction, Fraction, Fraction] = (0.0, 0.0, 1.0, 1.0)
    resize: Literal["area", "linear", "nearest", "cubic"] = "area"
    mean: Number | list[Number] = 0.0
    std: Positive | list[Positive] = 1.0

    @model_validator(mode="after")
    def _check_crop_and_channels(self) -> "ImageTerm":
        left, top, right, bottom = self.crop
        if left >= right or top >= bottom:
            raise ValueError("should have its crop as [left, top, right, bottom], and not empty")
        count = 1 if self.channels == "grey" else 3
        if any(isinstance(stat, list) and len(stat) != count for stat in (self.mean, self.std)):
            raise ValueError(f"should have one mean and one std, or {count} of each")
        return self

    @override
    def raw(self, situation: Situation) -> Vector:
        # Imported here, so that the guard, which reads bundles too, does not load OpenCV.
        import cv2

        pixels = situation.senses.image
        left, top, right, bottom = np.round(np.tile(pixels.shape[1::-1], 2) * self.crop).astype(int)
        left, top = min(left, pixels.shape[1] - 1), min(top, pixels.shape[0] - 1)
        cropped = pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
        method = getattr(cv2, f"INTER_{self.resize.upper()}")
        resized = cv2.resize(cropped, (self.width, self.height), interpolation=method)
        if self.channels == "grey":
            resized = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)[..., None]
        ordered = resized[..., ::-1] if self.channels == "bgr" else resized
        values = (ordered / 255 - np.array(self.mean)) / np.array(self.std)
        return values if self.axes == "hwc" else values.transpose(2, 0, 1)
