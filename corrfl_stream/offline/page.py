"""Self-contained HTML pages, from templates that extend templates/base.html. Every value is escaped."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import figure as drawings
from matplotlib.axes import Axes

from corrfl_stream.offline.plot import COLOURS, GREY, NARROW_IN, WIDE_IN, plain, to_svg
from corrfl_stream.reporting.spreadsheet import to_csv

__all__ = ["COLOURS", "GREY", "plain"]

CSV_NUMBERS = "%.6g"
PHONE_CHARACTERS, PAPER_CHARACTERS = 40, 92
"""What a line of a table holds at 390 px, and on A4."""
LONGEST_WORD = 16
"""In a table, a longer word may be broken."""
PROSE_CHARACTERS = 24
"""The least width at which a column of sentences can still be read."""


def render(template: str, **facts: Any) -> str:
    """`template` is a path from this folder, such as paper/templates/report.html."""
    return _environment().get_template(template).render(facts)


@dataclass(frozen=True)
class Figure:
    number: int
    caption: str
    narrow: list[str]
    """Each panel, as a data address."""
    wide: str | None
    """A lone panel, at the width of the page."""


class Figures(dict[str, Figure]):
    """A page's figures by name, numbered as they are added. Add them in the order in which they are shown."""

    def add(self, name: str, caption: str, *panels: Axes) -> Figure:
        narrow = [_data_address("image/svg+xml", to_svg(panel, NARROW_IN)) for panel in panels]
        wide = _data_address("image/svg+xml", to_svg(panels[0], WIDE_IN)) if len(panels) == 1 else None
        self[name] = Figure(len(self) + 1, caption, narrow, wide)
        return self[name]


class Cell(NamedTuple):
    text: str
    kind: str


class Grid(NamedTuple):
    head: list[Cell]
    rows: list[list[Cell]]
    fit: Literal["fits-phone", "fits-paper", "fits-nowhere"]


def _grid(frame: pd.DataFrame) -> Grid:
    kinds = ["number" if pd.api.types.is_numeric_dtype(kind) else "text" for kind in frame.dtypes]
    lines: list[Iterable[Any]] = [frame.columns, *frame.itertuples(index=False)]
    head, *rows = [[_cell(value, kind) for value, kind in zip(line, kinds, strict=True)] for line in lines]
    width = sum(_least_width(title, cells) + 2 for title, *cells in zip(head, *rows, strict=True))
    if width > PAPER_CHARACTERS:
        return Grid(head, rows, "fits-nowhere")
    return Grid(head, rows, "fits-phone" if width <= PHONE_CHARACTERS else "fits-paper")


def _cell(value: Any, kind: str) -> Cell:
    text = value if isinstance(value, Markup) else _shown(value)
    return Cell(text, f"{kind} long" if _longest_word(text) > LONGEST_WORD else kind)


def _least_width(title: Cell, cells: list[Cell]) -> int:
    """In characters."""
    word = min(max(_longest_word(cell.text) for cell in (title, *cells)), LONGEST_WORD)
    is_prose = any(len(_visible(cell.text)) > 2 * PROSE_CHARACTERS for cell in cells)
    return PROSE_CHARACTERS if is_prose else word


def _visible(text: str) -> str:
    return text.striptags() if isinstance(text, Markup) else text


def _longest_word(text: str) -> int:
    return max(map(len, _visible(text).split()), default=0)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(grid=_grid, csv_address=_csv_address, number=_number)
    return environment


def _csv_address(frame: pd.DataFrame) -> str:
    return _data_address("text/csv", to_csv(frame, CSV_NUMBERS))


def _number(value: float, digits: int = 0) -> str:
    return f"{value:,.{digits}f}"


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


def panels(
    rows: int = 1, columns: int = 1, height: float = 3.2, **shared: Any
) -> tuple[drawings.Figure, list[Axes]]:
    """A figure as wide as the page, and its axes row by row. `height` is a row's, in inches."""
    drawing = drawings.Figure(figsize=(10, height * rows), layout="constrained")
    axes = list(drawing.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#e4e7eb")
        panel.set_axisbelow(True)
    return drawing, axes


def figure(drawing: drawings.Figure, caption: str) -> Markup:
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
    address = _data_address("text/csv", to_csv(frame, CSV_NUMBERS))
    return Markup('<p class="download"><a download="{0}" href="{1}">{0}</a></p>').format(name, address)


def _shown(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
