"""The guard and the watchdog load a deployment, and must do so without any model runtime."""

import subprocess
import sys

from helpers import CONFIG

SCRIPT = """
import pathlib, sys
from sim2real_ros.config.loaded import load_deployment
load_deployment(pathlib.Path(sys.argv[1]))
print(sorted({"onnxruntime", "torch", "mujoco"} & sys.modules.keys()))
"""


def test_loading_a_deployment_imports_no_inference_or_simulation_library():
    command = [sys.executable, "-c", SCRIPT, CONFIG / "insertion.yaml"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
