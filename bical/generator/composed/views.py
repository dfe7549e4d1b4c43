"""A study's images as two sets of features: one for its frontal views and one for the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.runtime import Runtime
from bical.data.studies import Studies, Study, StudyImage
from bical.data.views import is_lateral
from bical.encoders.image import ImageEncoder
from bical.encoders.settings import Encoding
from bical.encoders.table import is_table, read_embeddings, table_stamp
from bical.errors import BicalError

FRONTAL, LATERAL = 0, 1
_FEWEST_FOR_A_CENTRE = 5


@dataclass(frozen=True)
class StudyFeatures:
    """All that the ridge regression reads."""

    images: np.ndarray
    """(N, 2, grid, grid, width): the mean of the frontal images, and of the lateral ones."""
    present: np.ndarray
    """(N, 2): whether the study has such an image. If not, its features are zero."""
    main_is_frontal: np.ndarray
    indications: Sequence[str]

    def __len__(self) -> int:
        return len(self.images)


class FeatureReader:
    """Gives studies' features, from an encoder or from the user's own table.

    Two readers are equal if they give the same features.
    """

    def __init__(self, encoding: Encoding, runtime: Runtime, needs_cache: bool = True) -> None:
        self.encoder = ImageEncoder(encoding, runtime, needs_cache=needs_cache)
        self.table = Path(encoding.encoder) if is_table(encoding.encoder) else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FeatureReader) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def centres(self, studies: Studies) -> np.ndarray:
        """Return the `view_centres` of these studies."""
        if self.table:
            return np.empty(0, np.float32)
        return view_centres(studies, self._encode(studies))

    def features(
        self, studies: Studies, centres: np.ndarray, shape: tuple[int, ...] | None = None
    ) -> StudyFeatures:
        """`shape` is that of one study's features, as a trained model expects them."""
        if not self.table:
            return gather(studies, self._encode(studies), centres)
        main = self.main_images(studies)
        images = np.stack([main, np.zeros_like(main)], 1)
        if shape and images.shape[1:] != shape:
            raise BicalError(
                f"The model learnt from vectors of another length than those in {self.table}."
            )
        present = np.tile([True, False], (len(studies), 1))
        indications = [study.indication for study in studies]
        return StudyFeatures(images, present, present[:, FRONTAL], indications)

    def main_images(self, studies: Studies) -> np.ndarray:
        """(N, grid, grid, width). The user's own vector is a grid of one cell."""
        if self.table:
            return read_embeddings(self.table, [study.id for study in studies])[:, None, None]
        return self.encoder.features(studies)

    def _encode(self, studies: Studies) -> Mapping[str, np.ndarray]:
        """A further image that cannot be read counts as absent."""
        images = [image for study in studies for image in study.images]
        further = {image.digest for image in images} - set(studies.digests)
        return self.encoder.encode(images, optional=further)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        if self.table:
            return self.table, table_stamp(self.table)
        return self.encoder.encoding, self.encoder.cache.folder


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
    present, main_is_frontal = np.zeros((len(studies), 2), bool), np.zeros(len(studies), bool)
    for row, study in enumerate(studies):
        views = _by_view(study, features, laterals, centres)
        main_is_frontal[row] = study.images[0] in views[FRONTAL]
        for view, own in enumerate(views):
            if found := [features[image.digest] for image in own]:
                images[row, view] = found[0] if len(found) == 1 else np.mean(found, 0, np.float32)
                present[row, view] = True
    return StudyFeatures(images, present, main_is_frontal, [study.indication for study in studies])


def _by_view(
    study: Study, features: Mapping[str, np.ndarray], laterals: set[str], centres: np.ndarray
) -> tuple[list[StudyImage], list[StudyImage]]:
    """An image whose view is in doubt joins the centre that it is nearer to."""
    found: tuple[list[StudyImage], list[StudyImage]] = ([], [])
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
        found[view].append(image)
    return found


def _lateral_views(studies: Studies) -> set[str]:
    views = pd.Series(list({image.view for study in studies for image in study.images}), dtype=str)
    return set(views[is_lateral(views)])
