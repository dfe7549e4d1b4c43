"""Reports as points, by t-SNE with k-means clusters: a page, a picture or a table."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull, QhullError
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import normalize

from bical.classifier.labels import POSITIVE
from bical.classifier.model import Classifier
from bical.classifier.predict import answer_reports
from bical.classifier.saving import without_fine_tuning
from bical.compute.files import atomic
from bical.compute.seeds import derive_rng
from bical.data.io.report_tables import row_ids
from bical.data.io.tables import table_format, write_table
from bical.errors import BicalError
from bical.report import plots
from bical.report.page import Plot, write_page

_CORE = 0.75
_FEWEST_POINTS = 5
_NOTHING, _OTHER = "none found", "other"


def sample_reports(table: pd.DataFrame, text_column: str, limit: int) -> pd.DataFrame:
    """Return at most `limit` rows, with distinct reports."""
    table = table[table[text_column].str.strip() != ""].drop_duplicates(text_column)
    if len(table) < _FEWEST_POINTS:
        raise BicalError(f"A map needs {_FEWEST_POINTS} distinct reports, and has {len(table)}.")
    return table.iloc[np.sort(derive_rng(0, "map").permutation(len(table))[:limit])]


def write_map(
    classifier: Classifier,
    name: str,
    before: str | None,
    table: pd.DataFrame,
    text_column: str,
    colour: str | None,
    clusters: int | None,
    target: Path,
) -> None:
    """Map the reports as the classifier `name` sees them, and as the encoder `before` it did.

    The column `colour` gives the colours, or else the answers do. The suffix chooses the format.
    """
    texts = table[text_column].tolist()
    if colour:
        colours = table[colour].str.strip().replace("", "blank").reset_index(drop=True)
    else:
        colours = _name_answers(classifier, texts)
    encoders = {"Before fine-tuning": without_fine_tuning(before, classifier)} if before else {}
    encoders["After fine-tuning"] = classifier
    clusters = clusters or int(np.clip(colours.nunique(), 2, 10))
    maps = {
        title: project(encoder.states(encoder.tokenize(texts)), clusters)
        for title, encoder in encoders.items()
    }
    if table_format(target):
        known = {"row": table.index, "id": row_ids(table).to_numpy(), "colour": colours}
        write_table(pd.concat(maps[title].assign(encoder=title, **known) for title in maps), target)
    elif target.suffix.lower() != ".html":
        with atomic(target) as partial:
            _draw(maps, colours).savefig(partial, dpi=150)
    else:
        source = f"the column {colour}" if colour else "the classifier's answers"
        note = (
            "A point is a report, placed by t-SNE of its first token's state. Colours are "
            f"{source}. Each k-means cluster is outlined around the {_CORE:.0%} of its points "
            "nearest to its centre. Agreement is adjusted mutual information: 0 by chance, 1 at "
            "most. Distances between clusters mean little in t-SNE."
        )
        plot = Plot("map", "What the encoder sets apart", _draw(maps, colours), note)
        subtitle = f"{name} · {len(table):,} distinct reports"
        write_page("Map of the reports", subtitle, [("Map", [plot])], target)


def project(states: np.ndarray, clusters: int) -> pd.DataFrame:
    """x, y, cluster, and `core`: whether it is among the 75% nearest to its cluster's centre."""
    perplexity = min(30, (len(states) - 1) / 3)
    points = TSNE(perplexity=perplexity, random_state=0).fit_transform(normalize(states))
    means = KMeans(min(clusters, len(points)), n_init=10, random_state=0).fit(points)
    table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "cluster": means.labels_})
    distance = pd.Series(means.transform(points).min(axis=1)).groupby(table["cluster"])
    nearest = distance.rank(method="first") <= np.ceil(_CORE * distance.transform("size"))
    return table.assign(core=nearest)


def _name_answers(classifier: Classifier, texts: list[str]) -> pd.Series:
    """Name each report by its class or, if there are several labels, by its rarest finding."""
    classes, labels = answer_reports(classifier, texts)[0].classes, classifier.labels
    said = pd.DataFrame(
        {label.name: np.array(label.classes)[classes[:, at]] for at, label in enumerate(labels)}
    )
    if len(labels) == 1 or not all(label.coded for label in labels):
        return said.iloc[:, 0]
    found = said == POSITIVE
    by_rarity = found[found.sum().sort_values(kind="stable").index]
    return by_rarity.idxmax(axis=1).where(found.any(axis=1), _NOTHING)


def _draw(maps: dict[str, pd.DataFrame], colours: pd.Series) -> Figure:
    common = colours.value_counts().index[: len(plots.PALETTE)]
    shown = colours.where(colours.isin(common), _OTHER)
    titles = [
        f"{name}: clusters and colours agree by "
        f"{max(adjusted_mutual_info_score(colours, points['cluster']), 0):.2f}"
        for name, points in maps.items()
    ]
    figure, axes = plots.panels(titles, len(titles), 4.6)
    size = float(np.clip(6000 / len(colours), 5, 30))
    for panel, points in zip(axes, maps.values(), strict=True):
        panel.set_axis_off()
        for _, core in points[points["core"]].groupby("cluster"):
            outline = _outline(core[["x", "y"]].to_numpy())
            panel.fill(*outline.T, facecolor="#f5f7f9", edgecolor=plots.MUTED, lw=0.8, zorder=0)
        palette = iter(plots.PALETTE)
        for name in shown.value_counts().index:
            colour = plots.PALE if name in (_NOTHING, _OTHER) else next(palette)
            own, label = points[(shown == name).to_numpy()], plots.plain(name[:40])
            panel.scatter(own["x"], own["y"], size, color=colour, linewidths=0, label=label)
    return plots.finish(figure)


def _outline(points: np.ndarray) -> np.ndarray:
    try:
        return points[ConvexHull(points).vertices]
    except QhullError:  # fewer than three points, or all in a line
        return points
