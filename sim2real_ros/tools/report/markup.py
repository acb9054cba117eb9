"""HTML in which all text is escaped unless it is `Markup` already."""

import base64
import html
from collections.abc import Iterable, Sequence

from sim2real_ros.core.errors import printable

GENERATOR = '<meta name="generator" content="sim2real report">'
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae0 } h3 { margin-bottom: .3rem }
table { border-collapse: collapse; margin: .6rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.1rem .2rem 0; text-align: left; overflow-wrap: anywhere }
th { color: #57606a; font-weight: 600 } tr + tr { border-top: 1px solid #eceff2 }
img { max-width: 100% } summary { cursor: pointer } .note { color: #57606a }
.alert { background: #fff1e5; border-left: 4px solid #c9690c; padding: .4rem .8rem }
.bar { width: 12rem; height: .7rem; background: #eceff2 }
.bar div { height: 100%; background: #c9690c }
"""


class Markup(str):
    __slots__ = ()


def tag(name: str, *parts: object, kind: str = "") -> Markup:
    inner = "".join(x if isinstance(x, Markup) else html.escape(printable(str(x))) for x in parts)
    attribute = f' class="{kind}"' if kind else ""
    return Markup(f"<{name}{attribute}>{inner}</{name}>\n")


def note(text: str) -> Markup:
    return tag("p", text, kind="note")


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("table", tag("tr", *(tag("th", x) for x in heads)), *body) if body else note("None.")


def bar(low: float, high: float) -> Markup:
    """A span between 0 and 1."""
    style = f"margin-left: {low:.1%}; width: {max(high - low, 0.005):.1%}"
    return tag("div", Markup(f'<div style="{style}"></div>'), kind="bar")


def image(png: bytes | None, description: str) -> Markup:
    source = f"data:image/png;base64,{base64.b64encode(png or b'').decode()}"
    return Markup(f'<img alt="{html.escape(description)}" src="{source}">\n' if png else "")


def document(title: str, parts: Iterable[Markup]) -> str:
    """A browser is told to run no script in it and to fetch nothing for it."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n"
        f"{tag('body', tag('h1', title), *parts)}</html>\n"
    )
