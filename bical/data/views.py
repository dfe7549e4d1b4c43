"""Frontal and lateral views, and the choice of a study's main image."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from bical.data.dataset import Dataset
from bical.data.io.images import file_problem

_DETECT = "data.detect_views=true tells frontal from lateral by the image."
_FRONTAL = r"(?i)\b(pa|ap|frontal|postero-?anterior|antero-?posterior)(\b|_)"
_LATERAL = r"(?i)\b(l|ll|rl|lat|lateral)\b"

# The first that matches names the view. Decubitus views are taken from the front or the back.
_SPELLINGS = {
    "": r"\b(pa|ap|frontal)\b.*(\b(and|et|y|und)\b|[&+/,]).*\blat",
    "OBLIQUE": r"oblique|\b[lr][ap]o\b",
    "SLICE": r"^(ct|mri?|axial|coronal)$",
    "PA": r"\b(pa|p a|postero? ?anterior|posterior anterior)\b",
    "AP": r"\b(ap|a p|antero? ?posterior|anterior posterior)\b",
    "FRONTAL": r"\b(frontal|front|face)\b|decub|\b[lr]ld\b",
    "LL": r"^ll$",
    "RL": r"^rl$",
    "LATERAL": r"\b(l|ll|rl|[lr]?lat|latero? ?lateral|lateral|profile?|side|seitlich)\b",
}


@cache
def standard_view(text: str) -> str:
    """Return PA, AP, FRONTAL, LATERAL, LL, RL, OBLIQUE, SLICE (of a CT scan), or "" if unknown."""
    words = re.sub(r"[\s._-]+", " ", text.lower()).strip()
    return next((name for name, pattern in _SPELLINGS.items() if re.search(pattern, words)), "")


def projection(view: str) -> str:
    """Return PA, AP, or "" for any other view."""
    return name if (name := standard_view(view)) in ("PA", "AP") else ""


def is_frontal(views: pd.Series) -> pd.Series:
    return (views.str.count(_FRONTAL) > 0) & (views.str.count(_LATERAL) == 0)


def is_lateral(views: pd.Series) -> pd.Series:
    return (views.str.count(_LATERAL) > 0) & (views.str.count(_FRONTAL) == 0)


def unknown_view_notes(views: pd.Series) -> tuple[str, ...]:
    unknown = (~is_frontal(views) & ~is_lateral(views)).sum()
    note = f"Images whose view is unknown, and that may be lateral: {unknown:,}. {_DETECT}"
    return (note,) if unknown else ()


def group_by_study(dataset: Dataset, views_detected: bool = False) -> Dataset:
    """Keep the row of each study's main image, and list the rest in its `other_images`.

    The main image is a frontal view, else one of unknown view, else the first. A file that is
    there comes before one that is missing.
    """
    rows = dataset.studies
    several = rows[rows["study_id"].duplicated(keep=False)]
    ranks = pd.DataFrame(
        {
            "absent": [file_problem(Path(path)) is not None for path in several["image"]],
            "not_frontal": several["view"].str.count(_FRONTAL) == 0,
            "lateral": several["view"].str.count(_LATERAL) > 0,
        },
        index=several.index,
    )
    ranked = several.loc[ranks.sort_values(list(ranks.columns), kind="stable").index]
    further = ranked[ranked["study_id"].duplicated()]
    others = defaultdict(list)
    for study, image, view in further[["study_id", "image", "view"]].to_numpy().tolist():
        others[study].append({"image": image, "view": view})
    studies = rows.drop(index=further.index).reset_index(drop=True)
    studies["other_images"] = [others[study] for study in studies["study_id"].tolist()]

    notes = []
    if len(further):
        notes.append(
            f"Further images of a study, which only generators that read whole studies use: "
            f"{len(further):,}. With data.unit=image, each image counts by itself."
        )
    if absent := int(ranks.loc[further.index, "absent"].sum()):
        notes.append(f"Of those further images, {absent:,} are missing or empty.")
    frontals = is_frontal(several["view"]).groupby(several["study_id"]).sum()
    if (doubled := (frontals > 1).sum()) and not views_detected:
        notes.append(
            f"Studies in which two or more images claim to be frontal: {doubled:,}. The first is "
            f"the main image, though a lateral can be tagged so. {_DETECT}"
        )
    for column in ("report", "split"):
        if differing := int((several.groupby("study_id")[column].nunique() > 1).sum()):
            notes.append(
                f"Studies whose rows differ in their {column}, and take that of the main image: "
                f"{differing:,}."
            )
    return replace(dataset, studies=studies, notes=(*dataset.notes, *notes))
