"""Builds HTML, escaping all text that is not already `Markup`."""

import base64
import html
from collections.abc import Iterable, Sequence

from sim2real_ros.core.errors import printable

GENERATOR_TAG = '<meta name="generator" content="sim2real report">'
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae0 } h3 { margin-bottom: .3rem }
td:first-child { min-width: 8rem } time { white-space: nowrap }
table { border-collapse: collapse; margin: .6rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.1rem .2rem 0; text-align: left; overflow-wrap: anywhere }
th { color: #57606a; font-weight: 600 } tr + tr { border-top: 1px solid #eceff2 }
img { max-width: 100% } summary { cursor: pointer } .note { color: #57606a }
.alert { background: #fff1e5; border-left: 4px solid #c9690c; padding: .4rem .8rem }
.bar { width: 12rem; height: .7rem; background: #eceff2 }
.bar div { height: 100%; background: #c9690c }
"""


class Markup(str):
    """A string that is HTML already, and so is not escaped again."""

    __slots__ = ()


def tag(name: str, *parts: object, css_class: str = "") -> Markup:
    """Return an element that holds `parts`."""
    inner = "".join(p if isinstance(p, Markup) else html.escape(printable(str(p))) for p in parts)
    attribute = f' class="{css_class}"' if css_class else ""
    return Markup(f"<{name}{attribute}>{inner}</{name}>\n")


def note(text: str) -> Markup:
    """Return a paragraph of grey text."""
    return tag("p", text, css_class="note")


def alert(text: str) -> Markup:
    """Return a paragraph that stands out."""
    return tag("p", text, css_class="alert")


def collapsed(title: str, content: Markup) -> Markup:
    """Return content that shows only its title until it is opened."""
    return tag("details", tag("summary", title), content)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """Return a table, or the word "None" if it has no rows."""
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("table", head, *body) if body else note("None.")


def bar(low: float, high: float) -> Markup:
    """Return a horizontal bar that covers `low` to `high` on a scale from 0 to 1."""
    style = f"margin-left: {low:.1%}; width: {max(high - low, 0.005):.1%}"
    return tag("div", Markup(f'<div style="{style}"></div>'), css_class="bar")


def image(png: bytes | None, description: str) -> Markup:
    """Return a picture that is embedded in the page, or nothing if `png` is None."""
    source = f"data:image/png;base64,{base64.b64encode(png or b'').decode()}"
    return Markup(f'<img alt="{html.escape(description)}" src="{source}">\n' if png else "")


def document(title: str, parts: Iterable[Markup]) -> str:
    """Return a whole page, whose security policy lets it run no script and fetch nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR_TAG}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n"
        f"{tag('body', tag('h1', title), *parts)}</html>\n"
    )
