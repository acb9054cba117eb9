"""Writes the report's three files: the page, the JSON and the CSV."""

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
from sim2real_ros.tools.report.markup import GENERATOR_TAG
from sim2real_ros.tools.report.page import render_page
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import day_of

_CSV_HEADER = "run,unit,site,day,policy,episodes,successes,ci95_low,ci95_high,mean_cycle_s,faults"
# The text by which an earlier report's page, JSON and CSV are recognised, near their start.
_SIGNATURES = (GENERATOR_TAG, '"kind": "sim2real report"', _CSV_HEADER)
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


def write_report(paths: list[Path], result: dict[str, Any], runs: list[Run]) -> None:
    """Write the three files to the paths that `report_paths` gave."""
    data = json.dumps({"format": FORMAT, "kind": "sim2real report"} | result, indent=1)
    for path, text in zip(paths, (render_page(result, runs), data, _render_csv(runs)), strict=True):
        try:
            write_atomically(path, text.encode())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Give another name with -o.") from None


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
        summary = summarise([episode.trial for episode in run.episodes])
        day, policy = (day_of(run.lines[0].time), run.lines[0].name) if run.lines else ("", "")
        names = map(_escape_formula, (str(run.folder), run.unit, run.site, day, policy))
        counts = summary["episodes"], summary["successes"], *summary["ci95"]
        faults = " ".join(f"{reason}:{count}" for reason, count in summary["faults"].items())
        writer.writerow([*names, *counts, summary["mean_cycle_s"], _escape_formula(faults)])
    return stream.getvalue()


def _escape_formula(name: str) -> str:
    """Put a quote before text that a spreadsheet would run as a formula."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
