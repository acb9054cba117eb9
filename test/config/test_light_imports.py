"""The guard and the watchdog load a deployment, and must do so without any model runtime."""

import subprocess
import sys

from helpers import CONFIG, ROOT

SCRIPT = """
import pathlib, sys
from sim2real_ros.config.loaded import load_deployment
load_deployment(pathlib.Path(sys.argv[1]))
print(sorted({"onnxruntime", "torch", "mujoco"} & sys.modules.keys()))
"""


def test_loading_a_deployment_imports_no_inference_or_simulation_library():
    command = [sys.executable, "-c", SCRIPT, CONFIG / "insertion.yaml"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_onnx_runtime_stores_no_usage_events(tmp_path):
    script = "import sim2real_ros.policy.session, onnxruntime"
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(tmp_path.iterdir())
