import numpy as np
import pandas as pd

from corrfl_stream.offline import page, plot
from testbed.page_layout import layout_faults

BODY = """{% extends "templates/base.html" %}{% from "templates/parts.html" import figure, see, table %}
{% block body %}{% for shown in figures.values() %}<p>{{ see(shown) }}</p>{{ figure(shown) }}{% endfor %}
{% for frame in frames %}{{ table(frame) }}{% endfor %}{% endblock %}"""
HOSTILE = '<script>"$x^$'


def html(title="A page", figures=None, frames=()):
    return page._environment().from_string(BODY).render(title=title, figures=figures or {}, frames=frames)


def curve(title, **style):
    axes = plot.panel(title, xlabel="Minutes", ylabel="CO₂, ppm")
    for name in ("कमरा", "last_value", "forecast"):
        axes.plot(np.arange(0, 2000, 100), label=name)
    axes.annotate("here", (5, 1000), **style)
    plot.legend(axes)
    return axes


def test_a_users_text_stays_text():
    figures = page.Figures()
    figures.add("one", HOSTILE, curve(HOSTILE))
    assert "<script" not in html(HOSTILE, figures, [pd.DataFrame({HOSTILE: [HOSTILE]})])


def test_plots_and_tables_of_any_width_can_be_read_on_a_phone_and_on_paper(browser, tmp_path):
    figures = page.Figures()
    figures.add("one", "Alone.", curve("One panel"))
    figures.add("three", "Together.", *(curve(f"Panel {number}") for number in range(3)))
    frames = [
        pd.DataFrame(
            {"room": ["W" * 90, "b"], **{f"error {k}, ppm": [12345.678, None] for k in range(count)}}
        )
        for count in range(14)
    ]
    frames.append(
        pd.DataFrame({"claim": ["A sentence that is long. " * 6] * 2, "evidence": "So is this. " * 9})
    )
    (tmp_path / "page.html").write_text(html("x" * 80, figures, frames), encoding="utf-8")
    assert layout_faults(browser, tmp_path / "page.html") == []


def test_the_layout_check_finds_small_and_clipped_text_in_a_plot(browser, tmp_path):
    figures = page.Figures()
    figures.add("one", "Bad.", curve("A title that is far too long for the width of a phone", fontsize=6))
    (tmp_path / "page.html").write_text(html(figures=figures), encoding="utf-8")
    faults = " ".join(layout_faults(browser, tmp_path / "page.html"))
    assert 'too small: "here"' in faults and 'cut off: "A title' in faults
