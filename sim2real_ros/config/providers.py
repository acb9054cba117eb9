"""Choosing where the policy and the residual run, by trying what the deployment allows."""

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

Feed = Mapping[str, Any]
# Each is timed over this many ticks, or this time (s), after a run to warm up.
_TICKS, _SECONDS = 25, 1.0
# A GPU must be this much faster, since the CPU replays exactly and is shared with no learner.
_WORTH = 0.8
# FP16 agrees if over this many inputs it errs by at most this share of the outputs' size.
_SAMPLES, _AGREES = 32, 0.01


def choose_providers(loaded: LoadedDeployment, timed: bool = True) -> LoadedDeployment:
    """Unless they are `timed`, `auto` is the CPU. Raises InputError if a stated one cannot run."""
    deployment, residual = loaded.deployment, loaded.deployment.residual
    try:
        engine = _of_policy(loaded, _candidates(deployment.provider, deployment.fp16, timed))
        wanted = (residual.provider or deployment.provider) if residual else "cpu"
        of_residual = _of_residual(loaded, _candidates(wanted, False, timed))
    except ProviderError as error:
        raise InputError(f"{loaded.path}: {error}") from None
    return replace(loaded, engine=engine, residual_engine=of_residual)


def fastest_engine(runs: Mapping[Engine, Callable[[], object]], period: float) -> Engine:
    """At the real rate, since a GPU slows its clock down between two ticks."""
    scores = {}
    for engine, run in runs.items():
        run()
        taken = []
        for _ in range(max(min(_TICKS, int(_SECONDS / period)), 3)):
            time.sleep(period)
            began = time.perf_counter()
            run()
            taken.append(time.perf_counter() - began)
        scores[engine] = np.quantile(taken, 0.9) * (_WORTH if engine == CPU else 1)
    return min(scores, key=scores.__getitem__)


def require_fp16_agreement(exact: Network, rounded: Any) -> None:
    """`rounded` is a session in FP16, and `exact` has one in FP32."""
    rng = np.random.default_rng(0)
    feeds = [exact.random_feed(rng) for _ in range(_SAMPLES)]
    ours, theirs = ([each.run(None, feed) for feed in feeds] for each in (exact.session, rounded))
    for place, output in enumerate(exact.session.get_outputs()):
        wanted, given = (np.array([x[place] for x in side], float) for side in (ours, theirs))
        error, size = np.abs(given - wanted).max(), np.sqrt(np.mean(wanted**2))
        if not error <= _AGREES * max(size, 0.1):
            raise ProviderError(
                f"in FP16 the output '{output.name}' is up to {error:.3g} off, and its size is "
                f"{size:.3g}. Remove fp16."
            )


def _candidates(wanted: str, fp16: bool, timed: bool) -> list[Engine]:
    engines = [Engine(name, fp16 and name == "tensorrt") for name in PROVIDER_NAMES]
    if wanted != "auto":
        return [each for each in engines if each.provider == wanted]
    listed = ort.get_available_providers() if timed else [PROVIDER_NAMES["cpu"]]
    return [each for each in engines if PROVIDER_NAMES[each.provider] in listed]


def _of_policy(loaded: LoadedDeployment, candidates: list[Engine]) -> Engine:
    if candidates == [CPU]:
        return CPU
    exact = LoadedPolicy(loaded.bundle, loaded.model).network
    feed = exact.random_feed(np.random.default_rng(0))

    def ready(engine: Engine) -> Callable[[], object]:
        session = Network(loaded.bundle, engine=engine).session
        with as_provider_error(engine):
            session.run(None, feed)
        if engine.fp16:
            require_fp16_agreement(exact, session)
        return lambda: session.run(None, feed)

    return _best(candidates, ready, loaded.limits.period)


def _of_residual(loaded: LoadedDeployment, candidates: list[Engine]) -> Engine:
    """With no stored weights there is nothing to time, and `auto` is the CPU."""
    keys = loaded.deployment.residual
    if candidates == [CPU] or keys is None:
        return CPU
    stored = load_residual(keys.weights, loaded.bundle.sha256) if keys.weights else {}
    actors = [each.actor for each in stored.values()]
    if not actors and CPU in candidates:
        return CPU

    def ready(engine: Engine) -> Callable[[], object]:
        sessions = [open_session(each.graph, engine) for each in actors]
        if not actors:
            Network(loaded.bundle, engine=engine)
        blanks = [{x.name: np.zeros(x.shape, np.float32) for x in s.get_inputs()} for s in sessions]
        return lambda: [s.run(None, feed) for s, feed in zip(sessions, blanks, strict=True)]

    return _best(candidates, ready, loaded.limits.period)


def _best(
    candidates: list[Engine], ready: Callable[[Engine], Callable[[], object]], period: float
) -> Engine:
    if len(candidates) == 1:
        ready(candidates[0])
        return candidates[0]
    runs = {}
    for engine in candidates:
        with suppress(ProviderError):
            runs[engine] = ready(engine)
    return fastest_engine(runs, period) if len(runs) > 1 else CPU
