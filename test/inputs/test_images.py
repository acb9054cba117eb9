"""Decoding raw and compressed camera images."""

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage, Image

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import CameraSensor

RGB = np.random.default_rng(0).integers(0, 255, (4, 5, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("encoding", "channels", "expected"),
    [("rgb8", [0, 1, 2], RGB), ("bgr8", [2, 1, 0], RGB), ("mono8", [1], RGB[..., [1, 1, 1]])],
)
def test_a_raw_image_with_padded_rows(encoding, channels, expected):
    rows = np.pad(RGB[..., channels].reshape(4, -1), ((0, 0), (0, 3)))
    message = Image(height=4, width=5, encoding=encoding, step=rows.shape[1], data=rows.tobytes())
    np.testing.assert_array_equal(CameraSensor().decode(message).pixels, expected)


@pytest.mark.parametrize("stated", ["png", "rgb8; png compressed bgr8"])
def test_a_compressed_image(stated):
    data = cv2.imencode(".png", RGB[..., ::-1])[1].tobytes()
    np.testing.assert_array_equal(
        CameraSensor().decode(CompressedImage(format=stated, data=data)).pixels, RGB
    )


@pytest.mark.parametrize(
    "message",
    [
        CompressedImage(data=b"\xff\xd8 not a JPEG"),
        CompressedImage(),
        Image(height=1, width=1, step=2, encoding="16UC1", data=b"ab"),
        Image(height=2, width=1, step=3, encoding="rgb8", data=b"abc"),
    ],
)
def test_an_unusable_image_is_refused(message):
    with pytest.raises(InputError):
        CameraSensor().decode(message)


@pytest.mark.parametrize(
    ("encoding", "pair"),
    [("yuv422_yuy2", [81, 90, 81, 240]), ("yuyv", [81, 90, 81, 240]), ("uyvy", [90, 81, 240, 81])],
)
def test_a_red_image_in_yuv(encoding, pair):
    rows = bytes([*pair, *pair, 0, 0]) * 3
    message = Image(height=3, width=4, encoding=encoding, step=10, data=rows)
    pixels = CameraSensor().decode(message).pixels
    np.testing.assert_allclose(pixels, np.full((3, 4, 3), [254, 0, 0]), atol=1)
    with pytest.raises(InputError, match="odd"):
        CameraSensor().decode(Image(height=3, width=5, encoding=encoding, step=10, data=rows))
