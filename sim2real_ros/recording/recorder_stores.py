"""What the recorder carries over a restart: the robot's performance, and where its fault is."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, Number
from sim2real_ros.recording.performance import PerformanceMonitor, Series
from sim2real_ros.recording.restart_stores import RestartStore

_Values = Annotated[list[Annotated[Number, Field(ge=-1e12, le=1e12)]], Field(max_length=1000)]


class StoredSeries(schema.Section):
    """One measure's `Series`."""

    history: _Values
    latest: _Values
    fallen_window: Count


class StoredPerformance(schema.FileSchema):
    """The file of a PerformanceStore: each measure's values, by its key."""

    series: dict[str, StoredSeries]


class PerformanceStore(RestartStore):
    """Keeps a `monitor`'s history, and any warning that it has raised, from run to run."""

    subject = "the robot's performance"

    def __init__(self, path: Path, warn: Callable[[str], object], has_cycle: bool) -> None:
        """An unreadable file is reported, and a new history begins."""
        super().__init__(path, warn)
        stored: dict[str, StoredSeries] = {}
        try:
            if path.exists():
                stored = schema.load(path, StoredPerformance).series
        except InputError as error:
            warn(f"A new history of the robot's performance begins. {error}")
        series = {key: Series(**values.model_dump()) for key, values in stored.items()}
        self.monitor = PerformanceMonitor(has_cycle, series)

    def save(self) -> None:
        """Store the monitor's present state."""
        series = {key: StoredSeries(**asdict(x)) for key, x in self.monitor.series.items()}
        self._store(StoredPerformance(format=1, series=series))


class StoredFaultRecording(schema.FileSchema):
    """The file of a FaultRecordingStore."""

    folder: str


class FaultRecordingStore(RestartStore):
    """Remembers the `folder` that explains a latched fault, since the fault outlasts its run."""

    subject = "the fault's recording"

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        super().__init__(path, warn)
        try:
            self.folder: Path | None = Path(schema.load(path, StoredFaultRecording).folder)
        except InputError:
            self.folder = None

    def save(self, folder: Path) -> None:
        """Store an incident or a run."""
        if folder != self.folder:
            self.folder = folder
            self._store(StoredFaultRecording(format=1, folder=str(folder)))
