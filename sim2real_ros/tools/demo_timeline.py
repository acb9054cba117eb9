"""The record of the demo's attempts and learning curve, and the picture drawn from it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim2real_ros.robot.signals import Pixels
from sim2real_ros.sim.statistics import Trial

_COLOURS = {"base": "#8c8c8c", "search": "#d98a1f", "learning": "#7a5cc4", "residual": "#1f7fbf"}
_FRAMES_SHOWN = 4


@dataclass
class DemoTimeline:
    """The data for the demo's picture. Times are in s, from the first attempt.

    Attributes:
        attempts: The end time, stage and result of each attempt.
        errors: The time, and the hole position's error (m) with and without the residual.
        images: The camera's frames from each stage's last attempt.
    """

    attempts: list[tuple[float, str, Trial]] = field(default_factory=list)
    errors: list[tuple[float, float, float]] = field(default_factory=list)
    images: dict[str, list[Pixels]] = field(default_factory=dict)

    def draw(self, path: Path) -> None:
        """Save the picture: every attempt, the learning curve, and the camera's view."""
        figure = Figure(figsize=(11, 6), layout="constrained")
        figure.suptitle(
            "A simulated, miscalibrated arm learns its correction from the wrist camera"
        )
        charts, strips = figure.subfigures(2, 1, squeeze=False, height_ratios=(2.3, 1)).flat
        attempts, errors = charts.subplots(1, 2, width_ratios=(3, 2))
        self._draw_attempts(attempts)
        self._draw_errors(errors)
        for strip, stage in zip(strips.subfigures(1, 2), ("base", "residual"), strict=True):
            strip.suptitle(f"What the camera saw in the last '{stage}' attempt", fontsize="medium")
            frames = self.images.get(stage, [])
            for index, axes in enumerate(strip.subplots(1, _FRAMES_SHOWN)):
                axes.set_axis_off()
                if frames:
                    axes.imshow(frames[index * (len(frames) - 1) // (_FRAMES_SHOWN - 1)])
        figure.savefig(path, dpi=90)

    def _draw_attempts(self, axes: Axes) -> None:
        for stage, colour in _COLOURS.items():
            trials = [(end, trial) for end, name, trial in self.attempts if name == stage]
            label = f"{stage}: {sum(trial.success for _, trial in trials)} of {len(trials)}"
            for success, marker in ((True, "o"), (False, "x")):
                points = [(end, trial.seconds) for end, trial in trials if trial.success == success]
                x, y = np.reshape(points, (-1, 2)).T
                axes.scatter(x, y, c=colour, marker=marker, label=label if success else None)
        axes.set(title="Every attempt (a cross is a failure)", xlabel="robot time (s)")
        axes.set(ylabel="length of the attempt (s)", ylim=(0, None))
        axes.legend(loc="upper right")

    def _draw_errors(self, axes: Axes) -> None:
        time, learned, uncorrected = np.reshape(self.errors, (-1, 3)).T
        axes.plot(time, 1000 * uncorrected, color=_COLOURS["base"], label="the given estimate")
        axes.plot(time, 1000 * learned, color=_COLOURS["residual"], label="the camera's, learned")
        axes.set(title="Learning curve, on unseen attempts", xlabel="robot time (s)")
        axes.set(ylabel="error of the hole's position (mm)", ylim=(0, None))
        axes.legend(loc="best")
