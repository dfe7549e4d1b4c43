"""The standard names of views, and when an image's pixels overrule its stated view."""

import re
from functools import cache

import pandas as pd

# Thresholds on `view_detection.view_scores`, chosen on validation images.
DOUBTFUL, LIKELY, CLEARLY = 0.1, 0.5, 0.9

# These also match the views of stored tables and of `data.as_given`, which keep their spelling.
_FRONTAL = r"(?i)\b(pa|ap|frontal|postero-?anterior|antero-?posterior)(\b|_)"
_LATERAL = r"(?i)\b(l|ll|rl|lat|lateral)\b"

# The first that matches names the view.
_SPELLINGS = {
    # "PA and lateral" describes a study, and tells nothing of one image.
    "": r"^(?=.*\b(pa|ap|frontal)\b)(?=.*\blat(eral)?\b(?! decub))",
    "OBLIQUE": r"oblique|\b[lr][ap]o\b",
    "SLICE": r"^(ct|mri?|axial|coronal)$",
    "PA": r"^(?!.*\bap\b).*\b(pa|p a|postero? ?anterior|posterior anterior)\b",
    "AP": r"^(?!.*\bpa\b).*\b(ap|a p|antero? ?posterior|anterior posterior)\b",
    # A decubitus film is taken from the front or the back, with the patient on one side.
    "FRONTAL": r"\b(pa|ap|frontal|front|[lr]ld)\b|decub",
    "LL": r"^ll$",
    "RL": r"^rl$",
    "LATERAL": r"^(l|side)$|\b(ll|rl|[lr]?lat|(latero)?laterale?|profile?|seitlich)\b",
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


def listed_rank(views: pd.Series) -> pd.Series:
    """Order views by their names alone: frontal first, then unknown, then lateral."""
    return 2 * (views.str.count(_FRONTAL) == 0) + (views.str.count(_LATERAL) > 0)


def detected_views(images: pd.DataFrame, overrule_all: bool = False) -> pd.Series:
    """Return each image's view once its pixels have had their say.

    `images` has `study_id`, `view`, and the scores `frontal` and `lateral`, which are 0 for an
    image that was not decoded. A frontal view is lost only on clear evidence, or if its study has
    a better one. A lateral view is changed only where its study seems to have its tags swapped.
    """

    def in_study(which: pd.Series) -> pd.Series:
        return which.groupby(images["study_id"]).transform("any")

    views = images["view"].map(standard_view).astype(str)
    frontal, lateral = images["frontal"], images["lateral"]
    tagged_lateral, open_to_doubt = is_lateral(views), is_frontal(views) | (views == "")
    to_lateral = open_to_doubt & (
        (lateral > CLEARLY) | ((lateral > LIKELY) & in_study(frontal > LIKELY))
    )
    swapped = in_study(lateral > CLEARLY) & ~in_study(is_frontal(views) & ~to_lateral)
    to_frontal = (views == "") & (frontal > LIKELY)
    to_frontal |= tagged_lateral & (frontal > CLEARLY) & (swapped | overrule_all)
    return images["view"].mask(to_lateral, "LATERAL").mask(to_frontal, "FRONTAL")
