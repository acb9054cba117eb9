"""How well an identified site predicts eight policy variants' results on the true site."""

import shutil
from pathlib import Path

from swaps.variants import variant

from loops import commands

_EPISODES = 4
_WALK_SECONDS = 6
_TRUE = {"delay": {"command": 0.016, "state": 0.006}, "payload": 2.5, "motor_strength": 0.8}
_TRUE |= {"joint_friction": 0.3, "joint_damping": 0.1, "backlash": 0.002, "sensor_noise": 1}
_SITES = {
    "within the fit's keys": _TRUE,
    "also a lag of 8 ms and a slippery floor": _TRUE
    | {"actuator_lag": 0.008, "floor_friction": 0.4},
}
# The stiffness, the damping and the action's scale. The first is the policy as it was trained.
_VARIANTS = [
    *((35, 0.5, scale) for scale in (0.5, 0.42, 0.58)),
    *((stiffness, 0.5, 0.5) for stiffness in (30, 42, 50)),
    *((35, damping, 0.5) for damping in (0.3, 0.8)),
]
_HEADINGS = ("True site", "Identified site", "Nominal simulator", "Successes on the true site")


def run(source: Path, output: Path) -> None:
    """Print the correlations with the true site's results. `source` is the Go1 policy's folder."""
    shutil.rmtree(output / "bundles", ignore_errors=True)
    keys, deployments = commands.go1(source, output / "bundles", _WALK_SECONDS), []
    for number, (stiffness, damping, scale) in enumerate(_VARIANTS):
        changes = {"gains": {"stiffness": stiffness, "damping": damping}}
        changes["action"] = {"kind": "joint_position", "scale": scale}
        bundle = variant(Path(keys["policy"]), f"kp{stiffness}-kd{damping}-by{scale}", **changes)
        deployments.append(
            commands.write(output / f"{number}.yaml", keys | {"policy": str(bundle)})
        )
    rows = [_row(output / f"site-{n}", name, deployments) for n, name in enumerate(_SITES)]
    commands.print_table(_HEADINGS, rows)


def _row(folder: Path, name: str, deployments: list[Path]) -> list[str]:
    site = commands.write(folder / "true.yaml", _SITES[name])
    options = ["--site", site, "--episodes", _EPISODES, "--seed", 1]
    runs = [f"runs-{deployment.stem}" for deployment in deployments]
    for deployment, recording in zip(deployments, runs, strict=True):
        commands.sim2real(folder, recording, "eval", deployment, *options, "--record", recording)
    commands.sim2real(folder, "fit", "identify", runs[0], "-o", "fit")
    options = ["--site", "fit", "--episodes", _EPISODES, "--seed", 2]
    report = commands.sim2real(folder, "report", "report", *runs, *options)
    correlations = [
        f"{report['correlation'][key]['velocity_rmse']:.2f}" for key in ("site", "nominal")
    ]
    return [name, *correlations, f"{report['successes']} of {report['episodes']}"]
