"""Writing the page, and the JSON and the CSV beside it."""

import csv
import io
import json
import os
from pathlib import Path
from typing import Any

from sim2real_ros.core.disk import make_folder, write_atomically
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.core.schema import FORMAT
from sim2real_ros.sim.statistics import summarise
from sim2real_ros.tools.report.markup import GENERATOR
from sim2real_ros.tools.report.page import render_page
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import day_of

_COLUMNS = "run,unit,site,day,policy,episodes,successes,ci95_low,ci95_high,mean_cycle_s,faults"
# What the first bytes of each file hold, if a report wrote it.
_MARKS = {".html": GENERATOR, ".json": '"kind": "sim2real report"', ".csv": _COLUMNS}


def report_paths(html: Path) -> list[Path]:
    """They may replace an earlier report, and nothing else."""
    if html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{html}: is not the name of a page. Give one that ends in .html.")
    make_folder(html.parent)
    paths = [html, html.with_suffix(".json"), html.with_suffix(".csv")]
    for path, mark in zip(paths, _MARKS.values(), strict=True):
        if path.exists() and mark.encode() not in _beginning(path):
            raise InputError(f"{path}: exists, and is no report. Give another name with -o.")
    return paths


def write_report(paths: list[Path], result: dict[str, Any], runs: list[Run]) -> None:
    data = json.dumps({"format": FORMAT, "kind": "sim2real report"} | result, indent=1)
    for path, text in zip(paths, (render_page(result, runs), data, _table(runs)), strict=True):
        try:
            write_atomically(path, text.encode())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Give another name with -o.") from None


def _beginning(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as stream:
        return stream.read(200)


def _table(runs: list[Run]) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(_COLUMNS.split(","))
    for run in runs:
        own = summarise([each.trial for each in run.episodes])
        day, policy = (day_of(run.lines[0].time), run.lines[0].name) if run.lines else ("", "")
        names = map(_as_text, (str(run.folder), run.unit, run.site, day, policy))
        faults = " ".join(f"{reason}:{count}" for reason, count in own["faults"].items())
        counts = own["episodes"], own["successes"], *own["ci95"], own["mean_cycle_s"]
        writer.writerow([*names, *counts, _as_text(faults)])
    return stream.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would take it for a formula by its first sign."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
