"""Writes the report's three files: the page, the JSON and the CSV."""

import csv
import io
import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sim2real_ros.core.disk import make_folder, open_atomically
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.core.schema import FORMAT
from sim2real_ros.sim.statistics import summarise
from sim2real_ros.tools.report.markup import GENERATOR_TAG
from sim2real_ros.tools.report.page import render_page
from sim2real_ros.tools.report.parts import ReportPart
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import day_of

_FIRST_COLUMNS = (
    "run,unit,site,day,policy,episodes,successes,ci95_low,ci95_high,mean_cycle_s,faults"
)
_CSV_HEADER = f"{_FIRST_COLUMNS},fingerprint,robot,run_incidents,run_incomplete"
# The text by which an earlier report's page, JSON and CSV are recognised, near their start.
_SIGNATURES = (GENERATOR_TAG, '"kind": "sim2real report"', _FIRST_COLUMNS)
_SIGNATURE_BYTES = 200


def report_paths(html: Path) -> list[Path]:
    """Return the paths of the page, the JSON and the CSV. Only a report may be overwritten."""
    if html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{html}: is not the name of a page. Give one that ends in .html.")
    make_folder(html.parent)
    paths = [html, html.with_suffix(".json"), html.with_suffix(".csv")]
    for path, signature in zip(paths, _SIGNATURES, strict=True):
        if path.exists() and signature.encode() not in _first_bytes(path):
            raise InputError(f"{path}: exists, and is no report. Give another name with -o.")
    return paths


def write_report(paths: list[Path], result: dict[str, Any], parts: list[ReportPart]) -> None:
    """Write the three files to the paths that `report_paths` gave: all, or on an error none."""
    page = render_page(parts, result["warnings"])
    data = json.dumps({"format": FORMAT, "kind": "sim2real report"} | result, indent=1)
    rows = _render_csv([run for part in parts for run in part.runs])
    with ExitStack() as drafts:
        for path, text in zip(paths, (page, data, rows), strict=True):
            stream = drafts.enter_context(open_atomically(path))
            stream.write(text.encode())
            stream.flush()


def _first_bytes(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as stream:
        return stream.read(_SIGNATURE_BYTES)


def _render_csv(runs: list[Run]) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(_CSV_HEADER.split(","))
    for run in runs:
        policies = dict.fromkeys(episode.policy for episode in run.episodes)
        own_policy = run.lines[0].policy if run.lines else ""
        writer.writerows(_csv_row(run, policy) for policy in policies or [own_policy])
    return stream.getvalue()


def _csv_row(run: Run, policy: str) -> list[object]:
    """Return the row of one policy's episodes in a run."""
    summary = summarise([episode.trial for episode in run.episodes if episode.policy == policy])
    day, name = (day_of(run.lines[0].time), run.policy_name(policy)) if run.lines else ("", "")
    names = str(run.folder), run.unit, run.site, day, name
    counts = summary["episodes"], summary["successes"], *summary["ci95"], summary["mean_cycle_s"]
    faults = " ".join(f"{reason}:{count}" for reason, count in summary["faults"].items())
    robot = "simulated" if run.simulated else "real"
    cells = *names, *counts, faults, policy, robot, len(run.incidents), "; ".join(run.problems)
    return [_escape_formula(cell) if isinstance(cell, str) else cell for cell in cells]


def _escape_formula(name: str) -> str:
    """Put a quote before text that a spreadsheet would run as a formula."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
