"""Installs with pip, and with colcon as an ament_python package."""

from pathlib import Path

from setuptools import find_packages, setup

# colcon may run a link to this file.
ROOT = Path(__file__).resolve().parent
PACKAGE = "sim2real_ros"
SHARE = f"share/{PACKAGE}"
NODES = ("policy", "guard", "watchdog", "residual", "recorder", "sim")
# A Jetson has its own ONNX Runtime, PyTorch and ROS 2, which no extra may replace.
NO_JETSON = "'tegra' not in platform_release"
CPU = [f"onnxruntime>=1.17; {NO_JETSON}"]
LEARN = [f"torch>=2.2; {NO_JETSON}"]
SIM = ["mujoco>=3.5", "scipy>=1.8"]
REPORT = [*SIM, "matplotlib>=3.7"]
ROS_WHEELS = [
    f"{line} and {NO_JETSON}"
    for line in (ROOT / "requirements" / "ros-wheels.txt").read_text().splitlines()
    if not line.startswith("#")
]


def shared_files(folder: str) -> list[tuple[str, list[str]]]:
    """List every file below `folder` as `data_files`, to be installed in the package's share."""
    paths = [path for path in sorted(Path(folder).rglob("*.*")) if path.suffix != ".pyc"]
    return [(f"{SHARE}/{path.parent}", [str(path)]) for path in paths if path.is_file()]


setup(
    name=PACKAGE,
    version="0.2.0",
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
        "typing-extensions>=4.6",
        "xacro>=2.0",
    ],
    extras_require={
        "cpu": CPU,
        "sim": SIM,
        "report": REPORT,
        "learn": LEARN,
        "demo": [*CPU, *REPORT, *LEARN, *ROS_WHEELS],
        "test": ["hypothesis", "pytest"],
    },
    entry_points={
        "console_scripts": [
            f"sim2real = {PACKAGE}.cli.main:main",
            *(f"{node}_node = {PACKAGE}.nodes.{node}_node:main" for node in NODES),
        ]
    },
)
