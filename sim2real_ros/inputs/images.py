"""Decoding the pixels of an Image or a CompressedImage message, in colour or as depth.

OpenCV is imported where it is used, so that the guard and the watchdog do not load it.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Pixels

Depths = NDArray[np.float32]

# OpenCV names a Bayer pattern by its second row and column, and ROS by its first.
_BAYER_PATTERNS = {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}
# For each layout that exists with 8 and 16 bits: its channels, and OpenCV's conversion to RGB.
_LAYOUTS: dict[str, tuple[int, str | None]] = {
    "rgb": (3, None),
    "bgr": (3, "BGR2RGB"),
    "rgba": (4, "RGBA2RGB"),
    "bgra": (4, "BGRA2RGB"),
    "mono": (1, "GRAY2RGB"),
    **{f"bayer_{ros}": (1, f"Bayer{opencv}2RGB") for ros, opencv in _BAYER_PATTERNS.items()},
}
# For each encoding: the type of a channel, the number of channels, and that conversion.
_COLOUR_ENCODINGS: dict[str, tuple[str, int, str | None]] = {
    **{f"{name}8": ("u1", *layout) for name, layout in _LAYOUTS.items()},
    **{f"{name}16": ("u2", *layout) for name, layout in _LAYOUTS.items()},
    "8UC1": ("u1", 1, "GRAY2RGB"),
    "yuv422_yuy2": ("u1", 2, "YUV2RGB_YUY2"),
    "yuyv": ("u1", 2, "YUV2RGB_YUY2"),
    "yuv422": ("u1", 2, "YUV2RGB_UYVY"),
    "uyvy": ("u1", 2, "YUV2RGB_UYVY"),
}
# For each encoding: the type of its one channel.
_DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
# What compressedDepth puts before the PNG: a format, and two constants of its inverse depth.
_DEPTH_HEADER = struct.Struct("<iff")
_PNG_START = b"\x89PNG"


def to_pixels(message: Any) -> Pixels:
    """Return a message's image as (rows, columns, 3) RGB, or raise InputError."""
    if hasattr(message, "format"):
        return _decompress_colour(message)
    if message.encoding not in _COLOUR_ENCODINGS:
        raise _encoding_error(message.encoding, "a colour or grey image", _COLOUR_ENCODINGS)
    value_type, channels, conversion = _COLOUR_ENCODINGS[message.encoding]
    if channels == 2 and message.width % 2:
        raise InputError("its width is odd, and YUV 4:2:2 has pairs of pixels. Check the driver.")
    return _to_rgb(_unpack(message, value_type, channels), conversion)


def to_depths(message: Any, unit: float) -> Depths:
    """Return a message's depth image as (rows, columns) in m, or raise InputError.

    `unit` is one count of a 16-bit image, in m. A pixel with no reading stays zero or not finite.
    """
    if hasattr(message, "format"):
        values = _decompress_depth(message)
    elif message.encoding in _DEPTH_ENCODINGS:
        values = _unpack(message, _DEPTH_ENCODINGS[message.encoding], 1)[..., 0]
    else:
        raise _encoding_error(message.encoding, "a depth image", _DEPTH_ENCODINGS)
    if values.dtype == np.uint16:
        return np.multiply(values, unit, dtype=np.float32)
    return np.ascontiguousarray(values, np.float32)


def _encoding_error(encoding: str, wanted: str, known: dict[str, Any]) -> InputError:
    return InputError(f"its encoding is '{encoding}'. For {wanted}, use {', '.join(known)}.")


def _unpack(message: Any, value_type: str, channels: int) -> NDArray[Any]:
    """Return a raw image as (rows, columns, channels), unpadded and in native byte order."""
    stored = np.dtype((">" if message.is_bigendian else "<") + value_type)
    rows, columns, step = message.height, message.width, message.step
    row_bytes = columns * channels * stored.itemsize
    if not (rows and 0 < row_bytes <= step and len(message.data) == rows * step):
        raise InputError("its height, width and step do not fit its data. Check the driver.")
    padded = np.frombuffer(message.data, np.uint8).reshape(rows, step)
    values = padded[:, :row_bytes].view(stored).reshape(rows, columns, channels)
    return np.require(values, value_type, ("C", "ALIGNED"))


def _to_rgb(values: NDArray[Any], conversion: str | None) -> Pixels:
    import cv2

    rgb = cv2.cvtColor(values, getattr(cv2, f"COLOR_{conversion}")) if conversion else values
    return np.asarray(rgb if rgb.dtype == np.uint8 else cv2.convertScaleAbs(rgb, alpha=255 / 65535))


def _decompress_colour(message: Any) -> Pixels:
    # image_transport's format is "ENCODING; jpeg compressed ORDER", with ORDER only for colour.
    encoding, _, compression = message.format.partition(";")
    if "compressedDepth" in compression:
        raise InputError("it is a depth image. Give its sensor the kind depth.")
    order = compression.partition("compressed")[2].strip()
    is_mosaic = encoding.startswith("bayer_") and not order.startswith(("rgb", "bgr"))
    if is_mosaic and encoding in _COLOUR_ENCODINGS:
        mosaic = _decompress(message.data, "ANYDEPTH")
        return _to_rgb(mosaic, _COLOUR_ENCODINGS[encoding][2])
    # OpenCV assumes that what was compressed was BGR.
    return _to_rgb(_decompress(message.data, "COLOR"), None if order == "rgb8" else "BGR2RGB")


def _decompress_depth(message: Any) -> NDArray[Any]:
    """Return 16-bit counts, or floats in m."""
    encoding, _, compression = message.format.partition(";")
    if "rvl" in compression:
        raise InputError("it is compressed with RVL. Set compressedDepth's format to png.")
    data = np.frombuffer(message.data, np.uint8)
    has_header = data[_DEPTH_HEADER.size :][: len(_PNG_START)].tobytes() == _PNG_START
    values = _decompress(data[_DEPTH_HEADER.size :] if has_header else data, "UNCHANGED")
    if values.ndim != 2 or values.dtype not in (np.uint16, np.float32):
        raise InputError(
            f"its format '{message.format}' holds no 16-bit or float depths. "
            "Use the raw topic, or the one that ends in /compressedDepth."
        )
    if not (has_header and encoding == "32FC1"):
        return values
    _, numerator, offset = _DEPTH_HEADER.unpack(data[: _DEPTH_HEADER.size].tobytes())
    with np.errstate(all="ignore"):
        depths = np.float32(numerator) / (values - np.float32(offset))
    return np.where(values > 0, depths, np.float32("nan"))


def _decompress(data: Any, mode: str) -> NDArray[Any]:
    import cv2

    try:
        values = cv2.imdecode(np.frombuffer(data, np.uint8), getattr(cv2, f"IMREAD_{mode}"))
    except cv2.error:
        values = None
    if values is None:
        raise InputError("it is not a whole JPEG or PNG image. Check the driver.")
    return np.asarray(values)
