"""A self-contained HTML page of text, tables and figures. It knows nothing about runs."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bical import __version__
from bical.compute.files import atomic, remove, write_text
from bical.data.io.tables import write_table
from bical.report.plots import stack_panels
from bical.report.templating import templates_of

Conclusion = tuple[str, str, str]
"""A tone, which is good, bad or plain; a heading; and a sentence."""

_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: "{" + mark + "}" for mark in "[*"}  # After \\ these would be read as its options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
        "×": r"$\times$",
        "↓": r"$\downarrow$",
        "–": "--",
        "\n": " ",
    }
)


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""
    """Empty for a plain paragraph, or `caution`."""


@dataclass(frozen=True)
class Conclusions:
    items: Sequence[Conclusion]


@dataclass(frozen=True)
class Facts:
    items: Sequence[tuple[str, str]]
    folded: str = ""
    """If given, the list is folded away under this heading."""


@dataclass(frozen=True)
class Card:
    title: str
    items: Sequence[tuple[str, str]]
    jpeg: bytes | None = None


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    shown: pd.DataFrame
    """Text, as the page and LaTeX show it. The first column names the rows."""
    data: pd.DataFrame
    """Full precision, for CSV."""
    note: str = ""
    shades: pd.DataFrame | None = None
    """From 0 to 1, for some of the columns of `shown`."""
    bold: pd.DataFrame | None = None
    """Which cells are bold, for some of the columns of `shown`."""
    groups: Sequence[tuple[str, int]] = ()
    """Headings above the columns' own, each with the number of columns that it spans."""

    def is_bold(self, row: int, column: str) -> bool:
        return self.bold is not None and column in self.bold and bool(self.bold.at[row, column])


@dataclass(frozen=True)
class Drawing:
    """A figure as SVG, for a wide screen and for a phone."""

    wide: str
    narrow: str = ""


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    figure: Figure | Drawing
    note: str = ""
    for_paper: bool = False
    """Keep its size and layout on any screen, and offer it as PDF too."""

    @cached_property
    def drawing(self) -> Drawing:
        if isinstance(self.figure, Drawing):
            return self.figure
        return Drawing(_svg(self.figure)) if self.for_paper else draw(self.figure)


Block = Text | Conclusions | Facts | Card | Table | Plot


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


def write_page(
    title: str, subtitle: str, sections: Iterable[tuple[str, Sequence[Block]]], target: Path
) -> None:
    """Write the page, and its tables and figures in a folder beside it, NAME-files."""
    folder = target.with_name(f"{target.stem}-files")
    shown = [Section(heading, blocks) for heading, blocks in sections if blocks]
    files = [path for _, blocks in shown for block in blocks for path in _save(block, folder)]
    _remove_earlier_files(folder, [path.name for path in files])
    templates = templates_of("bical.report")
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["kind"] = lambda block: type(block).__name__
    html = templates.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        sections=shown,
        version=__version__,
        time=datetime.now(UTC),
        files={path.name: path.read_bytes() for path in files},
    )
    write_text(html, target)


def draw(figure: Figure) -> Drawing:
    """Draw a figure of `plots.panels` in both layouts. It is left in the narrow one."""
    wide = _svg(figure)
    stack_panels(figure)
    return Drawing(wide, _svg(figure))


def latex(table: Table) -> str:
    """Return a float for the package booktabs.

    With `groups`, it spans both columns of a page, and needs graphicx to shrink if it is wider.
    """
    columns, caption = table.shown.columns, _latex_text(f"{table.title}. {table.note}".strip())
    rows = [[_latex_cell(table, row, column) for column in columns] for row in table.shown.index]
    body = [
        rf"\begin{{tabular}}{{l{('c' if table.groups else 'r') * (len(columns) - 1)}}}",
        r"\toprule",
        *_latex_groups(table.groups),
        " & ".join(map(_latex_text, columns)) + r" \\",
        r"\midrule",
        *(" & ".join(cells) + r" \\" for cells in rows),
        r"\bottomrule",
        r"\end{tabular}%",
    ]
    if table.groups:
        shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        body = [r"\setlength{\tabcolsep}{4pt}", shrink, *body, "}"]
    kind = "table*" if table.groups else "table"
    head = [rf"\begin{{{kind}}}[t]", r"\centering", rf"\caption{{{caption}}}"]
    head += [rf"\label{{tab:{table.name}}}", r"\smallskip"]
    return "\n".join([*head, *body, rf"\end{{{kind}}}", ""])


def pdf(figure: Figure) -> bytes:
    """It has TrueType fonts, since publishers refuse matplotlib's usual Type 3 ones."""
    drawn = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(drawn, format="pdf", metadata={"CreationDate": None})
    return drawn.getvalue()


def _latex_groups(groups: Sequence[tuple[str, int]]) -> list[str]:
    headings, rules, first = [], [], 1
    for title, span in groups:
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(title)}}}")
        if title:
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        first += span
    return [" & ".join(headings) + r" \\", " ".join(rules)] if groups else []


def _latex_cell(table: Table, row: int, column: str) -> str:
    if column == table.shown.columns[0]:
        return _latex_text(table.shown.at[row, column])
    value, _, spread = map(_latex_text, table.shown.at[row, column].partition(" ± "))
    if table.is_bold(row, column):
        value = rf"\textbf{{{value}}}"
    return rf"{value}{{\scriptsize\,$\pm${spread}}}" if spread else value


def _latex_text(text: object) -> str:
    return str(text).translate(_LATEX)


def _save(block: Block, folder: Path) -> list[Path]:
    if isinstance(block, Table):
        csv, tex = folder / f"{block.name}.csv", folder / f"{block.name}.tex"
        write_table(block.data, csv)
        write_text(latex(block), tex)
        return [csv, tex]
    if isinstance(block, Plot):
        svg = folder / f"{block.name}.svg"
        write_text(block.drawing.wide, svg)
        if block.for_paper and isinstance(block.figure, Figure):
            with atomic(printed := folder / f"{block.name}.pdf") as path:
                path.write_bytes(pdf(block.figure))
            return [svg, printed]
        return [svg]
    return []


def _svg(figure: Figure) -> str:
    drawn = io.StringIO()
    figure.savefig(drawn, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return drawn.getvalue()


def _remove_earlier_files(folder: Path, names: list[str]) -> None:
    """Remove what an earlier page put here and this one has not. The user's own files stay."""
    listing = folder / ".written"
    if listing.exists():
        stale = set(listing.read_text(encoding="utf-8").splitlines()) - set(names)
        for path in list(folder.iterdir()):
            if path.name in stale:
                remove(path)
    write_text("\n".join(names), listing)
