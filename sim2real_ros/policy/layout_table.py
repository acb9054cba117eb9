"""A policy's layout as rows of text, for people to compare with their training code."""

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.actions import JointAction
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.robot.signals import JointSample, Vector

Rows = list[tuple[str, ...]]
TERM_HEADINGS = ("input", "columns", "term", "settings")
JOINT_HEADINGS = ("joint", "default", "mode", "action scale", "stiffness", "damping")
_SHOWN = 30


def term_rows(policy: LoadedPolicy) -> Rows:
    """Resets the policy."""
    home = policy.bundle.servo.home
    policy.step(RobotObservation(JointSample(0, home, np.zeros_like(home))))
    rows: Rows = []
    for name, stack in policy.observation_builder.stacks.items():
        history = policy.bundle.layout.groups[name].history
        for term, columns in zip(stack.terms, stack.columns(), strict=True):
            stated = term.model_dump(exclude_defaults=True, exclude={"term", "history"})
            settings = [f"{key} {_text(value)}" for key, value in stated.items()]
            if len(columns) > 1:
                order = history.order.replace("_", " ")
                settings.append(f"{len(columns)} frames by {history.by}, {order}")
            rows.append(
                (
                    policy.network.input_names[name],
                    format_columns(columns),
                    term.term,
                    "; ".join(settings),
                )
            )
    for name, output in policy.bundle.layout.state.items():
        rows.append((name, "", "state", f"from {output}, zero at first"))
    policy.reset(home)
    return rows


def value_rows(policy: LoadedPolicy) -> Rows:
    """The newest value of each term."""
    return [
        (
            term.term if name == MAIN_INPUT else f"{name}: {term.term}",
            format_columns(columns),
            format_values(value),
        )
        for name, stack in policy.observation_builder.stacks.items()
        for term, columns, value in zip(stack.terms, stack.columns(), stack.newest, strict=True)
    ]


def joint_rows(policy: LoadedPolicy) -> Rows:
    layout, servo = policy.bundle.layout, policy.bundle.servo
    scales: dict[str, str] = {}
    for action in layout.action:
        names = action.joints or layout.joints
        scales |= dict.fromkeys(names, action.kind)
        if isinstance(action, JointAction):
            scales |= zip(
                names, map(_text, expand_per_joint(action.scale, names, "scale")), strict=True
            )
    columns = (layout.joints, servo.home, servo.modes, servo.stiffness, servo.damping)
    return [
        (name, _text(home), mode, scales.get(name, "-"), _text(kp), _text(kd))
        for name, home, mode, kp, kd in zip(*columns, strict=True)
    ]


def action_lines(policy: LoadedPolicy) -> list[str]:
    """The settings of each action that the rows of the joints do not show."""
    layout = policy.bundle.layout
    lines = [
        f"Rate: {layout.rate:g} Hz. The action is the output '{policy.network.action_output}'."
    ]
    for action in layout.action:
        stated = action.model_dump(exclude={"kind", "joints", "scale"})
        if isinstance(action, JointAction) and action.offset in (None, layout.default_position):
            absolute = action.mode == "position" and action.adds_to == "nothing"
            stated["offset"] = "default_position" if absolute or action.offset else 0
        settings = "; ".join(f"{key} {_text(value)}" for key, value in stated.items())
        lines.append(f"{action.kind}: {settings}")
    return lines


def format_columns(columns: NDArray[np.intp]) -> str:
    """Of the whole term if it lies in one piece, and otherwise of its first frame."""
    whole = np.ptp(columns) + 1 == columns.size
    shown = columns if whole else columns[columns[:, 0].argmin()]
    return f"{shown.min()}:{shown.max() + 1}{'' if whole else ', ...'}"


def format_values(values: Vector) -> str:
    if values.size > _SHOWN:
        return f"{values.size} values from {values.min():.3f} to {values.max():.3f}"
    return " ".join(f"{value:.3f}" for value in values.ravel())


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if value is None:
        return "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
