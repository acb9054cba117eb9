"""Decoding raw and compressed camera images."""

import struct

import cv2
import numpy as np
import pytest
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import CameraSensor
from sim2real_ros.inputs.image_sensor import CameraFrame, DepthSensor, ImageSensor
from sim2real_ros.policy.terms import parse_term
from sim2real_ros.ros.cdr import read_image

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
        CompressedImage(format="16UC1; compressedDepth png"),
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


def raw_image(values, encoding, byte_order="<", padding=3):
    rows = values.astype(values.dtype.newbyteorder(byte_order)).reshape(len(values), -1)
    rows = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)))
    size = {"height": values.shape[0], "width": values.shape[1], "step": rows.shape[1]}
    return Image(**size, encoding=encoding, is_bigendian=byte_order == ">", data=rows.tobytes())


def pixels_of(kind, message):
    """Decode a message from rclpy, and check that the policy node's own parser agrees."""
    message.header.stamp.sec, message.header.frame_id = 7, "optical"
    frame = kind.decode(message)
    parsed = kind.decode(read_image(serialize_message(message), type(message)))
    assert (parsed.stamp, parsed.checksum) == (7_000_000_000, frame.checksum)
    return frame.pixels


def png(values):
    return cv2.imencode(".png", values)[1].tobytes()


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(("layout", "channels"), [("rgb", [0, 1, 2]), ("bgra", [2, 1, 0, 0])])
def test_a_colour_image_with_16_bits(layout, channels, byte_order):
    wide = 257 * RGB[..., channels].astype(np.uint16) + 100
    message = raw_image(wide, f"{layout}16", byte_order)
    np.testing.assert_array_equal(pixels_of(ImageSensor(), message), RGB)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_bayer_mosaic_of_one_colour(pattern):
    colour = {"r": 200, "g": 90, "b": 10}
    mosaic = np.tile(np.array([colour[x] for x in pattern], np.uint8).reshape(2, 2), (3, 4))
    for message in (
        raw_image(mosaic, f"bayer_{pattern}8"),
        raw_image(257 * mosaic.astype(np.uint16), f"bayer_{pattern}16", ">"),
        CompressedImage(format=f"bayer_{pattern}8; png compressed ", data=png(mosaic)),
    ):
        expected = np.full((6, 8, 3), [200, 90, 10])
        np.testing.assert_array_equal(pixels_of(ImageSensor(), message), expected)


MILLIMETRES = np.array([[0, 300, 1234], [2000, 4321, 9000]], np.uint16)
METRES = (MILLIMETRES / 1000).astype(np.float32)


@pytest.mark.parametrize(
    "message",
    [
        raw_image(MILLIMETRES, "16UC1"),
        raw_image(MILLIMETRES, "mono16", ">"),
        raw_image(METRES, "32FC1", padding=0),
        raw_image(METRES, "32FC1", ">"),
        CompressedImage(format="16UC1; png compressed ", data=png(MILLIMETRES)),
        CompressedImage(format="16UC1; compressedDepth", data=bytes(12) + png(MILLIMETRES)),
    ],
)
def test_a_depth_image_is_in_metres(message):
    np.testing.assert_allclose(pixels_of(DepthSensor(), message), METRES, atol=1e-6)


def test_a_depth_camera_s_own_unit_applies_only_to_counts():
    kind = DepthSensor(unit=1e-4)
    np.testing.assert_allclose(pixels_of(kind, raw_image(MILLIMETRES, "16UC1")), METRES / 10, 1e-6)
    np.testing.assert_array_equal(pixels_of(kind, raw_image(METRES, "32FC1")), METRES)


def test_compressed_float_depth_is_stored_as_inverse_depth():
    # compressed_depth_image_transport's constants for a quantisation of 100, up to 10 m.
    numerator, offset = 100 * 101, 1 - 100 * 101 / 10
    counts = np.array([[0, numerator / 0.5 + offset, numerator / 4 + offset]], np.uint16)
    data = struct.pack("<iff", 0, numerator, offset) + png(counts)
    message = CompressedImage(format="32FC1; compressedDepth png", data=data)
    np.testing.assert_array_equal(pixels_of(DepthSensor(), message), [[np.nan, 0.5, 4]])


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (raw_image(RGB, "rgb8"), "For a depth image, use 16UC1"),
        (CompressedImage(format="16UC1; jpeg compressed mono8", data=png(RGB[..., 0])), "16-bit"),
        (CompressedImage(format="16UC1; compressedDepth rvl", data=bytes(40)), "format to png"),
        (CompressedImage(format="32FC1; compressedDepth png", data=bytes(5)), "not a whole"),
    ],
)
def test_an_unusable_depth_image_is_refused(message, words):
    with pytest.raises(InputError, match=words):
        DepthSensor().decode(message)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [0, 0, 0, 0, 0.125, 9]),
        ({"range": [0.25, 2]}, [2, 2, 0.25, 2, 0.25, 2]),
        ({"range": [0.25, 2], "invalid": -1, "scale": 2}, [-2, -2, 0.5, 4, 0.5, 4]),
        ({"range": [0.25, 2], "resize": "area", "width": 3}, [2, 1.125, 1.125]),
    ],
)
def test_invalid_depths_and_the_range(keys, expected):
    depths = np.array([[0, np.nan, -np.inf, np.inf, 0.125, 9]], np.float32)
    term = parse_term({"term": "depth", "source": "range", "width": 6, "height": 1} | keys)
    assert term.value_for(CameraFrame(0, depths)).tolist() == [[expected]]


def test_an_image_term_is_hashed_as_it_was_when_its_layout_had_no_defaults():
    stated = {"term": "image", "width": 8, "height": 6, "channels": "rgb", "axes": "chw"}
    assert parse_term(stated).model_dump(mode="json", exclude_defaults=True) == stated
