"""Choosing the ONNX Runtime provider, and `doctor`'s checks of the machine."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import onnxruntime as ort
import pytest
from helpers import assert_refused
from policies import arm_spec, linear, open_policy, random_linear, write, write_bundle

from sim2real_ros.config import providers
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import CPU, ENGINES, Engine
from sim2real_ros.policy.session import GpuSession, ProviderError, open_session, tensorrt_options
from sim2real_ros.tools.doctor import machine

GPU_WHEEL = os.environ.get("SIM2REAL_TEST_GPU_WHEEL")
HAS_GPU = os.access("/dev/nvidiactl", os.F_OK) or os.access("/dev/nvmap", os.F_OK)


@pytest.mark.skipif(
    len(ort.get_available_providers()) > 2, reason="this build has a GPU's providers"
)
@pytest.mark.parametrize("keys", [{"provider": "cuda"}, {"residual": {"provider": "tensorrt"}}])
def test_a_provider_that_the_build_lacks_is_refused(cli, deployment, keys):
    assert_refused(cli("eval", deployment(**keys)), "deployment.yaml", "onnxruntime-gpu")


def test_fp16_needs_tensorrt(cli, deployment):
    assert_refused(cli("eval", deployment(provider="cpu", fp16=True)), "only TensorRT")


@pytest.mark.skipif(
    not GPU_WHEEL, reason="SIM2REAL_TEST_GPU_WHEEL names no unpacked onnxruntime-gpu"
)
@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt", "auto"])
def test_the_gpu_wheel_falls_back_to_the_cpu_only_with_auto(deployment, provider, tmp_path):
    choose = (
        "import sys, pathlib; from sim2real_ros.config import loaded, providers;"
        "deployment = loaded.load_deployment(pathlib.Path(sys.argv[1]));"
        "print(providers.choose_providers(deployment).engine.cli_name)"
    )
    line = ["-c", choose] if provider == "auto" else ["-m", "sim2real_ros.cli.main", "eval"]
    done = subprocess.run(
        [sys.executable, *line, deployment(provider=provider)],
        env=os.environ | {"PYTHONPATH": GPU_WHEEL, "XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    if provider == "auto":
        assert (done.stdout, done.stderr) == ("cpu\n", "")
    else:
        assert_refused(
            (done.returncode, done.stdout, done.stderr), f"{provider} did not load", ".so"
        )


@pytest.mark.parametrize("engine", ["cuda", "tensorrt", "tensorrt-fp16"])
def test_a_gpu_gives_what_the_cpu_gives(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, feed = random_linear(6, 6), {"obs": np.ones((1, 6), np.float32)}
    try:
        session = open_session(model, ENGINES[engine])
    except ProviderError as error:
        pytest.skip(f"it needs a GPU: {error}")
    expected = open_session(model).run(None, feed)[0]
    assert session.run(None, feed)[0] == pytest.approx(expected, abs=1e-3)


def test_bound_buffers_follow_the_inputs_and_leave_earlier_arrays_alone():
    model = linear(np.eye(2), batch="n")
    bound, rng = GpuSession(open_session(model), "cpu"), np.random.default_rng(0)
    feeds = [rng.random((rows, 4), np.float32)[:, ::2] for rows in (1, 1, 3, 3, 1)]
    originals = [feed.copy() for feed in feeds]
    outputs = [bound.run(None, {"obs": feed})[0] for feed in feeds]
    np.testing.assert_equal(outputs, originals)
    np.testing.assert_equal(feeds, originals)


@pytest.mark.parametrize(("gpu", "chosen"), [(0.5, "cuda"), (0.9, "cpu"), (3, "cpu")])
def test_auto_takes_a_gpu_only_if_it_is_clearly_faster(monkeypatch, gpu, chosen):
    clock = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(clock))
    runs = {CPU: lambda: clock.append(1), Engine("cuda"): lambda: clock.append(gpu)}
    assert providers.fastest_engine(runs, 1e-4).provider == chosen


def test_fp16_is_allowed_only_where_it_agrees(tmp_path):
    weights = np.eye(6) + 1e-3 * np.random.default_rng(0).normal(size=(6, 6))
    exact = open_policy(write_bundle(tmp_path, arm_spec(), linear(weights))).network
    providers.require_fp16_agreement(exact, open_session(linear(weights.astype(np.float16))))
    for wrong in (1.02 * weights, np.inf * weights):
        with pytest.raises(InputError, match="Remove fp16"):
            providers.require_fp16_agreement(exact, open_session(linear(wrong)))


def test_engines_are_kept_apart_by_model_device_and_precision(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def folder(model=b"one", engine="tensorrt", board="Orin", irq=1):
        write(tmp_path / "proc/driver/nvidia/gpus/0/information", f"Model: {board}\nIRQ: {irq}\n")
        return tensorrt_options(model, ENGINES[engine], tmp_path)["trt_engine_cache_path"]

    assert folder() == folder(irq=2)
    assert (
        len({folder(), folder(b"two"), folder(board="Thor"), folder(engine="tensorrt-fp16")}) == 4
    )


@pytest.mark.parametrize(
    ("mode", "slowest", "fix"),
    [("15W", "2", "nvpmodel"), ("MAXN_SUPER", "1", "jetson_clocks"), ("MAXN", "2", None)],
)
def test_a_jetsons_power_mode_is_read(tmp_path, monkeypatch, mode, slowest, fix):
    write(tmp_path / "etc/nv_tegra_release", "# R36")
    for name, value in (("min", slowest), ("max", "2")):
        write(tmp_path / f"sys/devices/system/cpu/cpu0/cpufreq/scaling_{name}_freq", value)
    write(tmp_path / "nvpmodel", f"#!/bin/sh\necho 'NV Power Mode: {mode}'\necho 0\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    finding = machine.check_power(tmp_path)
    assert mode in finding.found
    assert (
        (finding.level, fix in finding.fix) == ("warning", True) if fix else finding.level == "ok"
    )


def test_small_socket_buffers_get_their_fix(tmp_path):
    write(tmp_path / "proc/sys/net/core/rmem_max", "212992\n")
    assert "net.core.rmem_max=8388608" in machine.check_buffers(tmp_path).fix


def test_the_doctor_needs_no_deployment(cli):
    status, output, _ = cli("doctor", "--json")
    checks = json.loads(output)["checks"]
    assert (status, len(checks) >= 6) == (0, True)
    assert all(check["fix"] for check in checks if check["level"] != "ok")
