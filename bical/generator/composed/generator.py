"""The composed generator: predict each study's findings, then say them in the site's words."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.compute.models import encoder_width, resolve_model
from bical.compute.runtime import Runtime
from bical.compute.seeds import derive_rng
from bical.data.findings import NO_FINDING, RENAMED
from bical.data.studies import Studies
from bical.encoders.image import ImageEncoder
from bical.encoders.settings import Encoding
from bical.encoders.table import is_table, read_embeddings
from bical.errors import BicalError
from bical.generator.composed.composer import compose
from bical.generator.composed.decisions import decide
from bical.generator.composed.drafting import drafts_from
from bical.generator.composed.findings import Scaler, Tuning, fit_findings
from bical.generator.composed.learning import learn_wording, misread
from bical.generator.composed.saving import Trained, load_trained, save_trained
from bical.generator.composed.settings import ComposedOptions
from bical.generator.composed.thresholds import thresholds_of
from bical.generator.composed.views import (
    FRONTAL,
    LATERAL,
    StudyFeatures,
    from_vectors,
    gather,
    view_centres,
)
from bical.generator.composed.wording import SiteWording, read_site_file
from bical.generator.composed.words import spelt_as
from bical.generator.drafts import Draft, names
from bical.generator.familiarity import UNFAMILIAR_IMAGE, KnownImages, KnownKinds
from bical.generator.interface import PROBABILITY, Context, Traits
from bical.generator.model_checks import image_encoder_use
from bical.generator.ridge import BLOCK

log = logging.getLogger(__name__)


_TOO_LITTLE_EVIDENCE = "The model has too little evidence to state or deny any finding."
_CHUNK = 512
_EXPORTED_ENCODER = "encoder"
_USUAL_SHARE, _MARGIN = 0.99, 1.1
_FEWEST_KNOWN, _MOST_KNOWN = 300, 800


@dataclass(frozen=True)
class ComposedSettings:
    options: ComposedOptions = field(default_factory=ComposedOptions)


class Composed:
    version: ClassVar[int] = 1
    Settings: ClassVar[type] = ComposedSettings

    def __init__(self, settings: ComposedSettings, context: Context) -> None:
        self._options, self._context = settings.options, context
        self._encoder = ImageEncoder(_encoding(self._options), context.runtime)
        self._learnt: Trained | None = None

    @staticmethod
    def traits(settings: ComposedSettings) -> Traits:
        options = settings.options
        files = {"composed.template": Path(options.template)} if options.template else {}
        if is_table(options.encoder):
            files["composed.encoder"] = Path(options.encoder)
            return Traits(files=files, uses_labeler=True, uses_whole_study=options.indication)
        return Traits(
            models=(options.encoder,),
            model_uses=(image_encoder_use("composed.encoder", _encoding(options)),),
            frozen_features=_encoding(options),
            files=files,
            uses_labeler=True,
            uses_whole_study=options.other_views or options.indication,
        )

    @staticmethod
    def check_settings(settings: ComposedSettings, runtime: Runtime) -> None:
        _site_wording(settings.options)

    @staticmethod
    def disk_bytes(settings: ComposedSettings, runtime: Runtime) -> tuple[int, int]:
        options = settings.options
        if is_table(options.encoder):
            return 0, 0  # Nothing is cached, and the model is a few vectors.
        width = encoder_width(options.encoder)
        features = width * options.grid**2 * (2 if options.other_views else 1)
        return 80 * features + 4 * width**2, 2 * features

    @property
    def findings(self) -> list[str]:
        """The findings that it gives probabilities and heat maps for."""
        return self._trained.decisions.findings

    @property
    def encoder_name(self) -> str:
        """The hub name or the folder of its frozen encoder."""
        return self._encoder.encoding.encoder

    def fit(self, studies: Studies, reports: Sequence[str]) -> pd.DataFrame:
        """Fit afresh, in one step. The loss is the log loss of the held-out probabilities."""
        options, label = self._options, self._context.label
        studies, reports = _readable(studies, reports, label)
        labels = label(reports)
        critical = _critical(labels, options)
        pool = self._context.pool() if self._context.pool else studies
        studies, pool = (_as_read(some, options) for some in (studies, pool))
        # The labelled studies come first, and then the rest of the pool's sample.
        known = set(studies)
        everything = Studies((*studies, *(study for study in pool if study not in known)))
        row_of = {study: row for row, study in enumerate(everything)}
        pool_rows = np.array([row_of[study] for study in pool])

        self._encoder = ImageEncoder(_encoding(options), self._context.runtime)
        if self._table:
            features, centres = self._own_features(everything), np.empty(0, np.float32)
        else:
            images = self._encode(everything)
            centres = view_centres(everything, images)
            features = gather(everything, images, centres)
        model, held_out, population = fit_findings(
            features, labels, reports, pool_rows, Tuning(), options.abnormal_share
        )

        # A draft's No Finding must be safe to call normal. The best guess keeps CheXpert's.
        strict = label(reports, strict=True)[labels.columns]
        decisions = decide(labels, held_out, population, options)
        site, assessed = _site_wording(options), decisions.assessed
        wording = learn_wording(reports, labels, assessed, label, site, options.headings)
        self._learnt = Trained(
            self._encoder.encoding,
            model,
            centres,
            _usual_distance(model.scaler, features),
            decisions,
            wording,
            len(studies),
            thresholds_of(strict, held_out, population, critical, options.abnormal_share),
            misread(wording, label),
            KnownKinds.of(studies),
            # Telling another site from disease takes an image's separate cells.
            None if self._table else _known_images(features, len(studies)),
        )
        right = np.where(labels == 1, held_out, 1 - held_out)
        return pd.DataFrame({"step": [1], "loss": [-np.log(right.clip(1e-9)).mean()]})

    def generate(self, studies: Studies) -> pd.DataFrame:
        """Return the best guess, with what a draft would have `stated`, `denied` or `suggested`."""
        probabilities = self.finding_probabilities(studies)
        drafts = drafts_from(probabilities, self._trained.thresholds, self._trained.wording)
        return self._best_guesses(probabilities.to_numpy()).assign(
            stated=[names(draft.stated) for draft in drafts],
            denied=["; ".join(draft.denied) for draft in drafts],
            suggested=[names(draft.suggested) for draft in drafts],
        )

    def draft(self, studies: Studies, as_batch: bool = False) -> list[Draft]:
        """Say only what the held-out predictions allow."""
        trained, probabilities = self._trained, self.finding_probabilities(studies)
        drafts = drafts_from(probabilities, trained.thresholds, trained.wording)
        confidence = trained.decisions.log_probabilities(probabilities.to_numpy()).tolist()
        is_silent = all(t.state_from > 1 and not t.deny_below for t in trained.thresholds.values())
        drafts = [
            replace(draft, log_probability=value, notes=_TOO_LITTLE_EVIDENCE if is_silent else "")
            for draft, value in zip(drafts, confidence, strict=True)
        ]
        pairs = zip(drafts, self.doubts(studies, as_batch), strict=True)
        return [draft.only_suggesting(doubt) if doubt else draft for draft, doubt in pairs]

    def finding_probabilities(self, studies: Studies) -> pd.DataFrame:
        """A row a study and a column a finding, without the cost of drafts."""
        chunks = [self._trained.model.probabilities(chunk) for chunk in self._chunks(studies)]
        return pd.DataFrame(np.concatenate(chunks), columns=self.findings)

    def generate_with_dropout(self, studies: Studies, passes: int, seed: int) -> pd.DataFrame:
        """Each pass drafts every study with its own random half of the features."""
        model = self._trained.model
        models = [model.with_dropout(derive_rng(seed, number)) for number in range(passes)]
        tables = []
        for chunk in self._chunks(studies):
            drafts = [self._best_guesses(thinned.probabilities(chunk)) for thinned in models]
            table = pd.concat(drafts, keys=range(passes), names=["pass"]).reset_index("pass")
            tables.append(table.sort_index(kind="stable"))
        return pd.concat(tables, ignore_index=True)[["generated", "log_probability", "pass"]]

    def embed(self, studies: Studies) -> np.ndarray:
        """(studies, width): the main image's features, averaged over the grid."""
        means = [images.mean((1, 2), np.float32) for images in self.main_images(studies)]
        return np.concatenate(means)

    def heat_maps(self, studies: Studies) -> np.ndarray:
        """(studies, findings, grid, grid): what each part of the main image adds to the log-odds.

        The grid covers the whole image, from the top left. A map is a hint at what moved the
        model, and not a localisation: every cell's features depend on the whole image.
        """
        main_only = (study._replace(images=study.images[:1], indication="") for study in studies)
        maps = []
        for chunk in self._chunks(Studies(tuple(main_only))):
            views = np.where(chunk.present[:, FRONTAL], FRONTAL, LATERAL)
            maps.append(self._trained.model.contributions(chunk)[np.arange(len(chunk)), views])
        return np.concatenate(maps)

    def doubts(self, studies: Studies, as_batch: bool) -> list[str]:
        """Say why each study is outside what the model learnt from, or give "" if it is not."""
        trained, distances, scores = self._trained, [], []
        for images in self.main_images(studies):
            distances.append(trained.model.scaler.distances(images))
            if trained.known_images:
                scores.append(trained.known_images.scores(_cells(images)))
        of_site = [""] * len(studies)
        if trained.known_images:
            of_site = trained.known_images.doubts(np.concatenate(scores), as_batch)
        is_far = np.concatenate(distances) > trained.usual_distance
        return [
            trained.known_kinds.doubt(study) or site or (UNFAMILIAR_IMAGE if far else "")
            for study, site, far in zip(studies, of_site, is_far, strict=True)
        ]

    def main_images(self, studies: Studies) -> Iterator[np.ndarray]:
        """Yield the features of the studies' main images, as chunks of (N, grid, grid, width)."""
        if self._table:
            yield from (chunk.images[:, FRONTAL] for chunk in self._chunks(studies))
        else:
            for start in range(0, len(studies), _CHUNK):
                yield self._encoder.features(studies[start : start + _CHUNK])

    def save(self, folder: Path) -> None:
        save_trained(self._trained, folder)

    def load(self, folder: Path) -> None:
        self._learnt = load_trained(folder)
        encoding = self._learnt.encoding
        if self._table and is_table(encoding.encoder):  # The file may have moved since.
            encoding = self._encoder.encoding
        self._encoder = ImageEncoder(encoding, self._context.runtime)

    def export(self, folder: Path, examples: Studies) -> None:
        if self._table:
            raise BicalError(
                "This model learnt from your own features, so it cannot read an image and cannot "
                "be exported. Add the new studies to the file that composed.encoder names, and "
                "give `bical draft` the run's or the campaign's folder."
            )
        encoding = replace(self._trained.encoding, encoder=_EXPORTED_ENCODER)
        save_trained(replace(self._trained, encoding=encoding), folder)
        (folder / _EXPORTED_ENCODER).mkdir()
        for file in resolve_model(self._trained.encoding.encoder).files:
            shutil.copyfile(file, folder / _EXPORTED_ENCODER / file.name)
        exported = self.open_export(folder, self._context.runtime)
        ours, theirs = (g.generate(examples).filter(like=PROBABILITY) for g in (self, exported))
        if not np.allclose(ours, theirs, atol=0.01):
            raise BicalError("The exported model gives other probabilities than the trained one.")

    @classmethod
    def open_export(cls, folder: Path, runtime: Runtime) -> "Composed":
        generator = cls(ComposedSettings(), Context(runtime))
        generator._learnt = load_trained(folder)
        encoder = str(folder.absolute() / _EXPORTED_ENCODER)
        encoding = replace(generator._learnt.encoding, encoder=encoder)
        generator._encoder = ImageEncoder(encoding, runtime, needs_cache=False)
        return generator

    @property
    def _trained(self) -> Trained:
        if self._learnt is None:
            raise BicalError("The composed generator writes nothing until it has been trained.")
        return self._learnt

    @property
    def _table(self) -> Path | None:
        """The file of the user's own features, if those stand in for an encoder's."""
        name = self._encoder.encoding.encoder
        return Path(name) if is_table(name) else None

    def _own_features(self, studies: Studies) -> StudyFeatures:
        assert self._table
        return from_vectors(studies, read_embeddings(self._table, [study.id for study in studies]))

    def _encode(self, studies: Studies) -> Mapping[str, np.ndarray]:
        """A further image that cannot be read counts as absent."""
        images = [image for study in studies for image in study.images]
        further = {image.digest for image in images} - set(studies.digests)
        return self._encoder.encode(images, optional=further)

    def _chunks(self, studies: Studies) -> Iterator[StudyFeatures]:
        for start in range(0, len(studies), _CHUNK):
            some = _as_read(studies[start : start + _CHUNK], self._options)
            if not self._table:
                yield gather(some, self._encode(some), self._trained.view_centres)
            elif (own := self._own_features(some)).images[
                0
            ].size == self._trained.model.scaler.mean.size:
                yield own
            else:
                raise BicalError(
                    f"The model learnt from vectors of another length than those in {self._table}."
                )

    def _best_guesses(self, probabilities: np.ndarray) -> pd.DataFrame:
        decisions, wording = self._trained.decisions, self._trained.wording
        write = cache(lambda verdict: compose(wording, *verdict))
        verdicts = decisions.verdicts(probabilities)
        columns = {
            "generated": [write(verdict).text for verdict in verdicts],
            "log_probability": decisions.log_probabilities(probabilities),
            "findings": ["; ".join(verdict.stated) for verdict in verdicts],
            "hedged": ["; ".join(verdict.hedged) for verdict in verdicts],
        }
        titles = [PROBABILITY + name for name in decisions.findings]
        return pd.DataFrame(columns | dict(zip(titles, probabilities.T, strict=True)))


def _encoding(options: ComposedOptions) -> Encoding:
    return Encoding(options.encoder, options.depths, options.pixels, options.grid)


def _site_wording(options: ComposedOptions) -> SiteWording:
    return read_site_file(Path(options.template)) if options.template else SiteWording()


def _critical(labels: pd.DataFrame, options: ComposedOptions) -> list[str]:
    """Those that the settings name, and pneumothorax under whatever name it has."""
    renamed = labels.attrs.get(RENAMED, {})
    always = [name for name in labels if "pneumothora" in renamed.get(name, name).casefold()]
    return [*always, *spelt_as(options.critical, labels.columns, "composed.critical")]


def _as_read(studies: Studies, options: ComposedOptions) -> Studies:
    """The studies without what the settings leave out."""
    last = None if options.other_views else 1
    read = (
        study._replace(
            images=study.images[:last], indication=study.indication if options.indication else ""
        )
        for study in studies
    )
    return Studies(tuple(read))


def _readable(
    studies: Studies, reports: Sequence[str], label: Callable[..., pd.DataFrame]
) -> tuple[Studies, list[str]]:
    """Leave out the reports that the labeler cannot read, which would count as normal."""
    rows = np.flatnonzero(label(reports, strict=True)[NO_FINDING].notna())
    if not len(rows):
        raise BicalError(
            "The labeler can read none of the labelled reports, so there are no findings to learn. "
            "The built-in labeler reads English chest X-ray reports."
        )
    if left_out := len(reports) - len(rows):
        log.warning("Not learning from %d report(s) that the labeler cannot read", left_out)
    return studies[rows], [reports[row] for row in rows.tolist()]


def _known_images(studies: StudyFeatures, labelled: int) -> KnownImages | None:
    """Describe the labelled frontal images. While they are few, some of the pool's are added."""
    rows = np.flatnonzero(studies.present[: max(labelled, _FEWEST_KNOWN), FRONTAL])
    rows = rows[:: len(rows) // _MOST_KNOWN + 1]
    return KnownImages.fit(_cells(studies.images[rows, FRONTAL]))


def _cells(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), images.shape[1] * images.shape[2], images.shape[3])


def _usual_distance(scaler: Scaler, studies: StudyFeatures) -> float:
    rows = np.flatnonzero(studies.present[:, FRONTAL])
    images = studies.images[rows[:: len(rows) // BLOCK + 1], FRONTAL]
    if len(images) < 3:
        return 1.0
    # The scaler was fitted to these very images, so a new one lies further out.
    inflation = np.sqrt((len(images) + 1) / (len(images) - 2))
    usual = np.quantile(scaler.distances(images), _USUAL_SHARE) * inflation * _MARGIN
    return max(float(usual), 1.0)
