"""Runs `identify` on random sites, and compares the fitted values with the true ones."""

from pathlib import Path

import numpy as np
from campaign import robots

from loops import commands
from loops.commands import Keys
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.sim.site import PER_JOINT_KEYS

SITES = 10
_COMMON_RANGES = {"payload": (0, 3), "motor_strength": (0.75, 1.1), "backlash": (0, 0.004)}
_ARM_RANGES = _COMMON_RANGES | {
    "joint_friction": (0, 2),
    "joint_damping": (0, 2),
    "armature": (0, 0.1),
}
_GO1_RANGES = _COMMON_RANGES | {
    "joint_friction": (0, 0.6),
    "joint_damping": (0, 0.3),
    "armature": (0, 0.01),
}
_HEADINGS = (
    "Robot",
    "Sites within",
    "Of those with like joints",
    "Worst delay",
    "Worst payload",
    "Worst strength",
    "Median fall of the error",
    "Truth in the interval",
    "Longest fit",
)


def run(source: Path, output: Path) -> None:
    """Print the table. `source` is the Go1 policy's folder."""
    arm = commands.write(output / "arm.yaml", robots.arm())
    dog = commands.write(output / "go1.yaml", commands.go1(source, output, 20))
    rows = [
        _row("shipped arm", arm, _ARM_RANGES, 25, (0.003, 0.2, 0.05), "--effort"),
        _row("Go1", dog, _GO1_RANGES, 3, (0.003, 0.5, 0.05), "--effort"),
        _row("Go1, no effort", dog, _GO1_RANGES, 3, (np.inf, 0.8, 0.07), "--no-effort"),
    ]
    commands.print_table(_HEADINGS, rows)


def random_site(ranges: Keys, joints: tuple[str, ...], seed: int) -> Keys:
    """Draw a site from the ranges. With an odd seed, the joints differ from each other."""
    rng = np.random.default_rng(seed)
    site: Keys = {key: rng.uniform(*span) for key, span in ranges.items()}
    for key in PER_JOINT_KEYS * (seed % 2):
        spread = 0.1 if key == "motor_strength" else 0.5
        site[key] = {joint: site[key] * rng.uniform(1 - spread, 1 + spread) for joint in joints}
    delays = {"command": (0, 0.04), "state": (0, 0.015), "jitter": (0, 0.002)}
    delay = {key: rng.uniform(*span) for key, span in delays.items()}
    return site | {"delay": delay, "sensor_noise": 1}


def _row(
    name: str, deployment: Path, ranges: Keys, episodes: int, limits: tuple[float, ...], flag: str
) -> list[str]:
    """Fit each site. `limits` bound the errors of delay (s), payload (kg) and strength."""
    joints = load_deployment(deployment).model.joints
    errors, reductions, covered, seconds = [], [], [], []
    for seed in range(SITES):
        folder = deployment.parent / f"{deployment.stem}-{seed}"
        truth = random_site(ranges, joints, seed)
        site = commands.write(folder / "true.yaml", truth)
        options = ["--site", site, "--episodes", episodes, "--seed", seed, "--record", "runs"]
        commands.sim2real(folder, "runs", "eval", deployment, *options)
        fit = flag.strip("-")
        result = commands.sim2real(
            folder, fit, "identify", "runs", "--seconds", 60, flag, "-o", fit
        )
        true, fitted = _as_arrays(truth, joints), _as_arrays(result["site"], joints)
        strength = np.abs(fitted["motor_strength"] / true["motor_strength"] - 1).max()
        errors.append([*(abs(fitted[k] - true[k])[0] for k in ("delay", "payload")), strength])
        for key, ends in _as_arrays(result["intervals"], joints).items():
            low, high = ends.reshape(-1, 2).T
            covered += ((low <= true[key]) & (true[key] <= high)).tolist()
        reductions.append(1 - result["replay_error"]["after"] / result["replay_error"]["before"])
        seconds.append(result["wall_s"])
    within, worst = (np.array(errors) <= limits).all(axis=1), np.max(errors, axis=0)
    return [
        name,
        f"{within.sum()} of {SITES}",
        f"{within[::2].sum()} of {SITES // 2}",
        f"{1000 * worst[0]:.1f} ms",
        f"{worst[1]:.2f} kg",
        f"{worst[2]:.1%}",
        f"{np.median(reductions):.0%}",
        f"{sum(covered)} of {len(covered)}",
        f"{max(seconds):.0f} s",
    ]


def _as_arrays(site: Keys, joints: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return each fitted key as an array, with a row for each joint if the key is per joint."""
    delay = site["delay"]
    total = delay["command"] + delay["state"] if isinstance(delay, dict) else delay
    rows = {"delay": [total], "payload": [site["payload"]]}
    for key in PER_JOINT_KEYS:
        rows[key] = [site[key][j] if isinstance(site[key], dict) else site[key] for j in joints]
    return {key: np.array(values) for key, values in rows.items()}
