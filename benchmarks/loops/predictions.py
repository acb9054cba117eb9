"""How well the identified site foretells what eight variants of a policy do on the true one."""

import shutil
from pathlib import Path

from swaps.variants import variant

from loops import commands

_EPISODES, _SECONDS = 4, 6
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
_HEADS = ("True site", "Identified site", "Nominal simulator", "Successes on the true site")


def run(source: Path, output: Path) -> None:
    shutil.rmtree(output / "bundles", ignore_errors=True)
    keys, deployments = commands.go1(source, output / "bundles", _SECONDS), []
    for number, (stiffness, damping, scale) in enumerate(_VARIANTS):
        changes = {"gains": {"stiffness": stiffness, "damping": damping}}
        changes["action"] = {"kind": "joint_position", "scale": scale}
        bundle = variant(Path(keys["policy"]), f"kp{stiffness}-kd{damping}-by{scale}", **changes)
        deployments.append(
            commands.write(output / f"{number}.yaml", keys | {"policy": str(bundle)})
        )
    rows = [_row(output / f"site-{n}", name, deployments) for n, name in enumerate(_SITES)]
    commands.print_rows(_HEADS, rows)


def _row(folder: Path, name: str, deployments: list[Path]) -> list[str]:
    options = [
        "--site",
        commands.write(folder / "true.yaml", _SITES[name]),
        "--episodes",
        _EPISODES,
    ]
    runs = [f"runs-{each.stem}" for each in deployments]
    for deployment, own in zip(deployments, runs, strict=True):
        commands.sim2real(folder, own, "eval", deployment, *options, "--seed", 1, "--record", own)
    commands.sim2real(folder, "fit", "identify", runs[0], "-o", "fit")
    options = ["--site", "fit", "--episodes", _EPISODES, "--seed", 2]
    found = commands.sim2real(folder, "report", "report", *runs, *options)
    figures = [f"{found['correlation'][x]['velocity_rmse']:.2f}" for x in ("site", "nominal")]
    return [name, *figures, f"{found['successes']} of {found['episodes']}"]
