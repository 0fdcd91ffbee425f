"""The parts of a self-contained HTML report. Any plain `str` given to them is text, and is escaped."""

import base64
import io
from collections.abc import Iterable
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31")
"""Okabe and Ito's, which the colour-blind can tell apart, and two more."""
GREY = "#6b7280"

_FRAME = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body><main><h1>{title}</h1>
{body}
</main></body></html>
""")
_STYLE = Markup("""
body { margin: 0; font: 16px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff; }
main { max-width: 62rem; margin: 0 auto; padding: 1.5rem 1rem 4rem; overflow-wrap: break-word; }
h1 { font-size: 1.7rem; line-height: 1.25; }
h2 { font-size: 1.25rem; margin-top: 2.5rem; padding-top: 1rem; border-top: 1px solid #d9dee4; }
figure { margin: 1rem 0; }
img { max-width: 100%; }
figcaption, .download { font-size: .875rem; color: #52606d; }
.notice { padding: .6rem 1rem; background: #fff6dd; border-left: 4px solid #e69f00; }
.table { overflow-x: auto; margin-top: 1rem; }
table { border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; text-align: left; vertical-align: top; border-bottom: 1px solid #e4e7eb; }
th { background: #f5f7fa; vertical-align: bottom; }
.number { text-align: right; }
""")


def page(title: str, blocks: Iterable[str]) -> str:
    return _FRAME.format(title=title, style=_STYLE, body=Markup("\n").join(blocks))


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def notice(text: str) -> Markup:
    """A paragraph that the reader must not miss."""
    return Markup('<p class="notice">{}</p>').format(text)


def panels(rows: int = 1, columns: int = 1, height: float = 3.2, **shared: Any) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, and its axes row by row. `height` is a row's, in inches."""
    drawing = Figure(figsize=(10, height * rows), layout="constrained")
    axes = list(drawing.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#e4e7eb")
        panel.set_axisbelow(True)
    return drawing, axes


def plain(text: str) -> str:
    """A user's text for a figure, where matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")


def figure(drawing: Figure, caption: str) -> Markup:
    image = io.BytesIO()
    drawing.savefig(image, format="png", dpi=130, metadata={"Software": None})
    source = _data_address("image/png", image.getvalue())
    html = Markup('<figure><img src="{0}" alt="{1}"><figcaption>{1}</figcaption></figure>')
    return html.format(source, caption)


def table(frame: pd.DataFrame) -> Markup:
    kinds = ["number" if pd.api.types.is_numeric_dtype(kind) else "text" for kind in frame.dtypes]

    def line(tag: str, cells: Iterable[Any]) -> Markup:
        cell = Markup('<{0} class="{1}">{2}</{0}>')
        shown = (cell.format(tag, kind, _shown(value)) for kind, value in zip(kinds, cells, strict=True))
        return Markup("<tr>{}</tr>").format(Markup().join(shown))

    body = Markup("\n").join(line("td", row) for row in frame.itertuples(index=False))
    html = Markup('<div class="table"><table><thead>{}</thead><tbody>{}</tbody></table></div>')
    return html.format(line("th", frame.columns), body)


def download(frame: pd.DataFrame, name: str) -> Markup:
    """A link that saves the table as CSV, from within the page."""
    address = _data_address("text/csv", to_csv(frame))
    return Markup('<p class="download"><a download="{0}" href="{1}">{0}</a></p>').format(name, address)


def to_csv(frame: pd.DataFrame) -> bytes:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    return frame.map(inert).rename(columns=inert).to_csv(index=False, float_format="%.6g").encode()


def _shown(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
