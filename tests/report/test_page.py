import re
from dataclasses import astuple
from itertools import pairwise

import pandas as pd

from bical.report import plots
from bical.report.page import Plot, Section, Table, Text, draw, latex, write_page


def table(name, cell="x"):
    frame = pd.DataFrame({"Name": [cell], "F1": ["−0.1 ± 0.2"]})
    return Table(name, "Title", frame, frame)


def write(target, *blocks):
    write_page("Title", "Subtitle", [Section("Section", blocks)], target)


def test_text_stays_text_in_html_csv_and_figures(tmp_path):
    figure, _ = plots.panels([r"$\notacommand$ <b>"], 1, 1)
    write(tmp_path / "a.html", Text("<b>"), table("t", "=<b>"), Plot("f", "<b>", figure, "<b>"))
    assert "<b>" not in (tmp_path / "a.html").read_text()
    assert "'=<b>," in (tmp_path / "a-files/t.csv").read_text()


def test_a_chart_is_drawn_again_for_a_phone_with_text_of_the_same_size():
    titles = ["A title that is much too long for one line of a phone", *"BCD"]
    figure, axes = plots.panels(titles, 4, 2, share=True)
    for name in ("random", "bical", "a strategy with a long name", "coreset"):
        axes[0].plot([1, 2], label=name)
    drawing = draw(plots.finish(figure, "Labels"))
    wide, narrow = (float(re.search(r'width="([\d.]+)pt"', svg)[1]) for svg in astuple(drawing))
    assert wide == 720
    assert 8.5 * (390 - 32) / narrow > 11  # the pixels of a tick's text
    boxes = [panel.get_position() for panel in axes]
    assert all(above.y0 > below.y1 for above, below in pairwise(boxes))
    assert figure.get_tightbbox().x1 <= figure.get_figwidth()


def test_text_stays_text_in_latex():
    assert (
        r"{[}a\_b] \& 5\% \textbackslash{}input\{x\} & $-$0.1{\scriptsize\,$\pm$0.2} \\"
        in latex(table("t", r"[a_b] & 5% \input{x}")).splitlines()
    )


def test_an_earlier_pages_files_go_and_the_users_stay(tmp_path):
    write(tmp_path / "a.html", table("old"))
    (tmp_path / "a-files/mine.csv").write_text("mine")
    write(tmp_path / "a.html", table("new"))
    assert {path.name for path in tmp_path.glob("a-files/[!.]*")} == {
        "mine.csv",
        "new.csv",
        "new.tex",
    }
