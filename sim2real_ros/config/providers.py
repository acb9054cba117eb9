"""Choosing the ONNX Runtime providers of the policy and the residual, by timing each."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime as ort

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import CPU, PROVIDER_NAMES, Engine
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.session import ProviderError, as_provider_error, open_session
from sim2real_ros.residual.storage import load_residual

# Each provider is timed over this many ticks or this long, whichever is less.
_TIMED_TICKS = 25
_TIMED_SECONDS = 1.0
# A GPU must take less than this fraction of the CPU's time, since the CPU replays exactly and is
# not shared with a learner.
_GPU_TIME_FRACTION = 0.8
_FP16_SAMPLES = 32
# The largest error of FP16, as a fraction of an output's root mean square.
_FP16_TOLERANCE = 0.01


def choose_providers(loaded: LoadedDeployment, timed: bool = True) -> LoadedDeployment:
    """Return the deployment with its engines chosen. Unless `timed`, `auto` is the CPU.

    Raises:
        InputError: A provider that the deployment states cannot run the model.
    """
    deployment, residual = loaded.deployment, loaded.deployment.residual
    try:
        engine = _policy_engine(loaded, _candidates(deployment.provider, deployment.fp16, timed))
        wanted = (residual.provider or deployment.provider) if residual else "cpu"
        residual_engine = _residual_engine(loaded, _candidates(wanted, False, timed))
    except ProviderError as error:
        raise InputError(f"{loaded.path}: {error}") from None
    return replace(loaded, engine=engine, residual_engine=residual_engine)


def fastest_engine(runs: Mapping[Engine, Callable[[], object]], period: float) -> Engine:
    """Return the engine whose inference is fastest, by its 90th percentile.

    Each runs once a `period` (s), as it will in use, since a GPU lowers its clock between ticks.
    """
    scores = {}
    for engine, run in runs.items():
        run()
        durations = []
        for _ in range(max(min(_TIMED_TICKS, int(_TIMED_SECONDS / period)), 3)):
            time.sleep(period)
            began = time.perf_counter()
            run()
            durations.append(time.perf_counter() - began)
        scores[engine] = np.quantile(durations, 0.9) * (_GPU_TIME_FRACTION if engine == CPU else 1)
    return min(scores, key=scores.__getitem__)


def require_fp16_agreement(fp32: Network, fp16_session: Any) -> None:
    """Raise ProviderError unless an FP16 session agrees with the FP32 network on random inputs."""
    rng = np.random.default_rng(0)
    feeds = [fp32.random_feed(rng) for _ in range(_FP16_SAMPLES)]
    exact = [fp32.session.run(None, feed) for feed in feeds]
    rounded = [fp16_session.run(None, feed) for feed in feeds]
    for index, output in enumerate(fp32.session.get_outputs()):
        expected = np.array([outputs[index] for outputs in exact], float)
        actual = np.array([outputs[index] for outputs in rounded], float)
        error, size = np.abs(actual - expected).max(), np.sqrt(np.mean(expected**2))
        if not error <= _FP16_TOLERANCE * max(size, 0.1):
            raise ProviderError(
                f"in FP16 the output '{output.name}' is up to {error:.3g} off, and its size is "
                f"{size:.3g}. Remove fp16."
            )


def _candidates(wanted: str, fp16: bool, timed: bool) -> list[Engine]:
    engines = [Engine(name, fp16 and name == "tensorrt") for name in PROVIDER_NAMES]
    if wanted != "auto":
        return [engine for engine in engines if engine.provider == wanted]
    available = ort.get_available_providers() if timed else [PROVIDER_NAMES["cpu"]]
    return [engine for engine in engines if PROVIDER_NAMES[engine.provider] in available]


def _policy_engine(loaded: LoadedDeployment, candidates: list[Engine]) -> Engine:
    if candidates == [CPU]:
        return CPU
    fp32 = LoadedPolicy(loaded.bundle, loaded.model).network
    feed = fp32.random_feed(np.random.default_rng(0))

    def prepare(engine: Engine) -> Callable[[], object]:
        session = Network(loaded.bundle, engine=engine).session
        with as_provider_error(engine):
            session.run(None, feed)
        if engine.fp16:
            require_fp16_agreement(fp32, session)
        return lambda: session.run(None, feed)

    return _fastest_working(candidates, prepare, loaded.limits.period)


def _residual_engine(loaded: LoadedDeployment, candidates: list[Engine]) -> Engine:
    """With no stored weights there is nothing to time, and `auto` is the CPU."""
    section = loaded.deployment.residual
    if candidates == [CPU] or section is None:
        return CPU
    stored = load_residual(section.weights, loaded.bundle.sha256) if section.weights else {}
    actors = [weights.actor for weights in stored.values()]
    if not actors and CPU in candidates:
        return CPU

    def prepare(engine: Engine) -> Callable[[], object]:
        sessions = [open_session(actor.graph, engine) for actor in actors]
        if not actors:
            Network(loaded.bundle, engine=engine)
        feeds = {
            session: {port.name: np.zeros(port.shape, np.float32) for port in session.get_inputs()}
            for session in sessions
        }
        return lambda: [session.run(None, feed) for session, feed in feeds.items()]

    return _fastest_working(candidates, prepare, loaded.limits.period)


def _fastest_working(
    candidates: list[Engine], prepare: Callable[[Engine], Callable[[], object]], period: float
) -> Engine:
    """`prepare` loads the model on an engine, and returns a function that runs it once."""
    if len(candidates) == 1:
        prepare(candidates[0])
        return candidates[0]
    runs = {}
    for engine in candidates:
        with suppress(ProviderError):
            runs[engine] = prepare(engine)
    return fastest_engine(runs, period) if len(runs) > 1 else CPU
