"""Plots for a page. Each is drawn at the width at which it is shown, so its text keeps its size.

A *panel* is one pair of axes, as narrow as a phone. A figure's panels stand side by side where there is
room. A figure of one panel is also drawn as wide as the page, and the browser chooses.
"""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31")
"""Okabe and Ito's, which the colour-blind can tell apart, and two more."""
GREY = "#6b7280"
NARROW_IN, WIDE_IN = 3.7, 7.4
SMALLEST_TEXT_PT = 9
"""Nothing in a panel may be smaller. Half of an A4 page shows it at 11 px."""


def panel(title: str = "", height_in: float = 2.9, **settings: Any) -> Axes:
    """Axes in a drawing of their own. A title fits 40 characters a line. `settings` go to `Axes.set`."""
    axes = Figure(figsize=(NARROW_IN, height_in), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    axes.set_axisbelow(True)
    axes.set_title(plain(title), fontsize=10, fontweight="bold")
    axes.set(**settings)
    return axes


def legend(axes: Axes, columns: int = 2) -> None:
    """Put the legend under the plot, where it hides nothing. The panel grows to hold it."""
    drawing, labels = _drawing(axes), axes.get_legend_handles_labels()[1]
    drawing.legend(
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=SMALLEST_TEXT_PT,
        columnspacing=1,
        handlelength=1.6,
    )
    drawing.set_figheight(drawing.get_figheight() + 0.19 * -(-len(labels) // columns))


def plain(text: str) -> str:
    """Escape a user's text for a plot, where matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")


def to_svg(axes: Axes, width_in: float) -> bytes:
    drawing, image = _drawing(axes), io.BytesIO()
    drawing.set_figwidth(width_in)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "corrfl"}), warnings.catch_warnings():
        # Text stays text, so the browser draws the scripts that matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawing.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()


def _drawing(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure
