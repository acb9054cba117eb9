"""A policy's layout as rows of text, for people to compare with their training code."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.inputs.registry import NAMED_KINDS
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.actions import JointAction
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.robot.signals import JointSample, Vector

Rows = list[tuple[str, ...]]
TERM_HEADINGS = ("input", "columns", "term", "settings")
JOINT_HEADINGS = ("joint", "default", "mode", "action scale", "stiffness", "damping")
_MAX_VALUES_SHOWN = 30


def term_rows(policy: LoadedPolicy) -> Rows:
    """Return a row under `TERM_HEADINGS` for each term and recurrent input. Resets the policy."""
    home = policy.bundle.servo.home
    policy.step(RobotObservation(JointSample(0, home, np.zeros_like(home))))
    rows: Rows = []
    for name, stack in policy.observation_builder.stacks.items():
        input_name = policy.network.input_names[name]
        history = policy.bundle.layout.groups[name].history
        for term, columns in zip(stack.terms, stack.columns(), strict=True):
            stated = term.model_dump(exclude_defaults=True, exclude={"term", "history"})
            settings = [f"{key} {_text(value)}" for key, value in stated.items()]
            if len(columns) > 1:
                order = history.order.replace("_", " ")
                settings.append(f"{len(columns)} frames by {history.by}, {order}")
            rows.append((input_name, format_columns(columns), term.term, "; ".join(settings)))
    for name, output in policy.bundle.layout.state.items():
        rows.append((name, "", "state", f"from {output}, zero at first"))
    policy.reset(home)
    return rows


def value_rows(policy: LoadedPolicy) -> Rows:
    """Return a row for each term: its name, its columns and its newest value."""
    rows: Rows = []
    for name, stack in policy.observation_builder.stacks.items():
        prefix = "" if name == MAIN_INPUT else f"{name}: "
        for term, columns, value in zip(stack.terms, stack.columns(), stack.newest, strict=True):
            label = " ".join([term.term, *term.named_sensors])
            rows.append((prefix + label, format_columns(columns), format_values(value)))
    return rows


def sensor_lines(policy: LoadedPolicy, sensors: Mapping[str, SensorKind]) -> list[str]:
    """Return a line for each named sensor that the policy reads, with its entry in `sensors`."""
    lines = []
    for name, kind in policy.bundle.layout.sensor_sources.items():
        kind_name = next((key for key in NAMED_KINDS if NAMED_KINDS[key] is kind), kind.__name__)
        size = f" of {policy.array_sizes[name]} values" if name in policy.array_sizes else ""
        sensor = sensors.get(name)
        topic = f" on {sensor.topic}, with a timeout of {sensor.timeout:g} s" if sensor else ""
        lines.append(f"Sensor {name}: {kind_name}{size}{topic}")
    return lines


def joint_rows(policy: LoadedPolicy) -> Rows:
    """Return a row under `JOINT_HEADINGS` for each joint."""
    layout, servo = policy.bundle.layout, policy.bundle.servo
    scales: dict[str, str] = {}
    for action in layout.action:
        names = action.joints or layout.joints
        scales |= dict.fromkeys(names, action.kind)
        if isinstance(action, JointAction):
            per_joint = expand_per_joint(action.scale, names, "scale")
            scales |= zip(names, map(_text, per_joint), strict=True)
    columns = (layout.joints, servo.home, servo.modes, servo.stiffness, servo.damping)
    return [
        (name, _text(home), mode, scales.get(name, "-"), _text(kp), _text(kd))
        for name, home, mode, kp, kd in zip(*columns, strict=True)
    ]


def action_lines(policy: LoadedPolicy) -> list[str]:
    """Return lines with the rate, and each action's settings that `joint_rows` leaves out."""
    layout = policy.bundle.layout
    output = policy.network.action_output
    lines = [f"Rate: {layout.rate:g} Hz. The action is the output '{output}'."]
    for action in layout.action:
        stated = action.model_dump(exclude={"kind", "joints", "scale"})
        if isinstance(action, JointAction) and action.offset in (None, layout.default_position):
            at_default = action.is_absolute_position or action.offset
            stated["offset"] = "default_position" if at_default else 0
        settings = "; ".join(f"{key} {_text(value)}" for key, value in stated.items())
        lines.append(f"{action.kind}: {settings}")
    return lines


def format_columns(columns: NDArray[np.intp]) -> str:
    """Format a term's (frames, size) indices as a slice; of its first frame if it has gaps."""
    whole = np.ptp(columns) + 1 == columns.size
    shown = columns if whole else columns[columns[:, 0].argmin()]
    return f"{shown.min()}:{shown.max() + 1}{'' if whole else ', ...'}"


def format_values(values: Vector) -> str:
    """Format values to three decimals, or only their count and range if there are many."""
    if values.size > _MAX_VALUES_SHOWN:
        return f"{values.size} values from {values.min():.3f} to {values.max():.3f}"
    return " ".join(f"{value:.3f}" for value in values.ravel())


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if value is None:
        return "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
