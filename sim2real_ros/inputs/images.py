"""Decoding the pixels of an Image or a CompressedImage message."""

from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Pixels

# For each encoding: the bytes in a pixel, and which of them are red, green and blue.
_ENCODINGS: dict[str, tuple[int, slice | list[int]]] = {
    "rgb8": (3, slice(None)),
    "bgr8": (3, slice(None, None, -1)),
    "rgba8": (4, slice(3)),
    "bgra8": (4, slice(2, None, -1)),
    "mono8": (1, [0, 0, 0]),
}
# For each encoding with two bytes in a pixel: the name of OpenCV's conversion.
_YUV_CONVERSIONS = {
    "yuv422_yuy2": "COLOR_YUV2RGB_YUY2",
    "yuyv": "COLOR_YUV2RGB_YUY2",
    "yuv422": "COLOR_YUV2RGB_UYVY",
    "uyvy": "COLOR_YUV2RGB_UYVY",
}


def to_pixels(message: Any) -> Pixels:
    """Return a message's image as (rows, columns, 3) RGB, or raise InputError."""
    return _decompress(message) if hasattr(message, "format") else _unpack(message)


def _unpack(message: Any) -> Pixels:
    if message.encoding in _YUV_CONVERSIONS:
        return _convert_yuv(_strip_padding(message, 2), _YUV_CONVERSIONS[message.encoding])
    if message.encoding not in _ENCODINGS:
        known = ", ".join([*_ENCODINGS, *_YUV_CONVERSIONS])
        raise InputError(f"its encoding is '{message.encoding}'. Use {known}.")
    channels, rgb = _ENCODINGS[message.encoding]
    return _strip_padding(message, channels)[:, :, rgb]


def _strip_padding(message: Any, channels: int) -> Pixels:
    """Return a raw image's bytes as (rows, columns, channels)."""
    rows, columns, row_bytes = message.height, message.width, message.step
    if not (rows and 0 < columns * channels <= row_bytes and len(message.data) == rows * row_bytes):
        raise InputError("its height, width and step do not fit its data. Check the driver.")
    padded = np.frombuffer(message.data, np.uint8).reshape(rows, row_bytes)
    return padded[:, : columns * channels].reshape(rows, columns, channels)


def _convert_yuv(packed: Pixels, conversion: str) -> Pixels:
    # Imported here, so that the guard and the watchdog do not load OpenCV.
    import cv2

    if packed.shape[1] % 2:
        raise InputError("its width is odd, and YUV 4:2:2 has pairs of pixels. Check the driver.")
    return np.asarray(cv2.cvtColor(packed, getattr(cv2, conversion)))


def _decompress(message: Any) -> Pixels:
    import cv2

    try:
        pixels = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("it is not a whole JPEG or PNG image. Check the driver.")
    # OpenCV assumes BGR. image_transport's format names the order that it really compressed.
    return np.asarray(pixels if message.format.endswith("compressed rgb8") else pixels[..., ::-1])
