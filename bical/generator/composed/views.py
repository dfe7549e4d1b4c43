"""A study's images as two sets of features: one for its frontal views and one for the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bical.data.studies import Studies, Study
from bical.data.views import is_lateral

FRONTAL, LATERAL = 0, 1
_FEWEST_FOR_A_CENTRE = 5


@dataclass(frozen=True)
class StudyFeatures:
    """All that the findings model reads."""

    images: np.ndarray
    """(N, 2, grid, grid, width): the mean of the frontal images, and of the lateral ones."""
    present: np.ndarray
    """(N, 2): whether the study has such an image. If not, its features are zero."""
    indications: Sequence[str]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray) -> "StudyFeatures":
        indications = [self.indications[row] for row in rows]
        return StudyFeatures(self.images[rows], self.present[rows], indications)


def from_vectors(studies: Studies, vectors: np.ndarray) -> StudyFeatures:
    """Take a vector a study for a frontal image with a grid of one cell."""
    images = np.stack([vectors, np.zeros_like(vectors)], 1)[:, :, None, None]
    present = np.tile([True, False], (len(studies), 1))
    return StudyFeatures(images, present, [study.indication for study in studies])


def view_centres(studies: Studies, features: Mapping[str, np.ndarray]) -> np.ndarray:
    """(2, grid, grid, width): the mean frontal and lateral image. Empty if few are tagged so."""
    laterals = _lateral_views(studies)
    images = [image for study in studies for image in study.images if image.digest in features]
    groups = (
        [study.images[0] for study in studies if study.images[0].view not in laterals],
        [image for image in images if image.view in laterals],
    )
    if min(map(len, groups)) < _FEWEST_FOR_A_CENTRE:
        return np.empty(0, np.float32)
    return np.stack(
        [np.mean([features[image.digest] for image in group], 0, np.float32) for group in groups]
    )


def gather(
    studies: Studies, features: Mapping[str, np.ndarray], centres: np.ndarray
) -> StudyFeatures:
    """`features` is by digest. A further image that it lacks is left out."""
    laterals = _lateral_views(studies)
    images = np.zeros((len(studies), 2, *features[studies.digests[0]].shape), np.float16)
    present = np.zeros((len(studies), 2), bool)
    for row, study in enumerate(studies):
        for view, found in enumerate(_by_view(study, features, laterals, centres)):
            if found:
                images[row, view] = found[0] if len(found) == 1 else np.mean(found, 0, np.float32)
                present[row, view] = True
    return StudyFeatures(images, present, [study.indication for study in studies])


def _by_view(
    study: Study, features: Mapping[str, np.ndarray], laterals: set[str], centres: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """An image whose view is in doubt joins the centre that it is nearer to."""
    found: tuple[list[np.ndarray], list[np.ndarray]] = ([], [])
    main = study.images[0]
    for image in study.images:
        if image.digest not in features:
            continue
        if image.view in laterals:
            view = LATERAL
        elif image.view and image.view == main.view:
            view = FRONTAL
        elif centres.size:
            view = int(np.square(centres - features[image.digest]).sum((1, 2, 3)).argmin())
        else:
            view = FRONTAL if image == main else LATERAL
        found[view].append(features[image.digest])
    return found


def _lateral_views(studies: Studies) -> set[str]:
    views = pd.Series(list({image.view for study in studies for image in study.images}), dtype=str)
    return set(views[is_lateral(views)])
