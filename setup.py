"""Installs with pip, and with colcon as an ament_python package."""

from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "sim2real_ros"
SHARE = f"share/{PACKAGE}"
NODES = ("policy", "guard", "watchdog", "residual", "recorder", "sim")


def shared_files(folder: str) -> list[tuple[str, list[str]]]:
    paths = [path for path in sorted(Path(folder).rglob("*.*")) if path.suffix != ".pyc"]
    return [(f"{SHARE}/{path.parent}", [str(path)]) for path in paths if path.is_file()]


setup(
    name=PACKAGE,
    version="0.1.0",
    description="Run a sim-trained ONNX policy on a robot, correct it there, guard the actuators",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{PACKAGE}*"]),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (SHARE, ["package.xml", "resource/path.dsv"]),
        *shared_files("launch"),
        *shared_files("config"),
    ],
    install_requires=[
        "mcap>=1.2",
        "numpy>=1.23",
        "onnx>=1.16",
        "opencv-python-headless>=4.5",
        "pin>=3",
        "pydantic>=2.7",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.10",
        "safetensors>=0.4",
        "typer>=0.12",
        "xacro>=2.0",
    ],
    # A Jetson has its own ONNX Runtime and PyTorch, which a plain install must not replace.
    extras_require={
        "demo": ["matplotlib>=3.6", "mujoco>=3.5", "onnxruntime>=1.17", "scipy>=1.8", "torch>=2.2"],
        "test": ["hypothesis", "pytest"],
    },
    entry_points={
        "console_scripts": [
            f"sim2real = {PACKAGE}.cli.main:main",
            *(f"{node}_node = {PACKAGE}.nodes.{node}_node:main" for node in NODES),
        ]
    },
)
