"""The composed generator: predict each study's findings, then say them in the site's words."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from bical.compute.memory import keep_freed_memory
from bical.compute.models import encoder_width, resolve_model
from bical.compute.runtime import Runtime
from bical.compute.seeds import derive_rng
from bical.data.findings import NO_FINDING, RENAMED
from bical.data.studies import Studies
from bical.encoders.settings import Encoding
from bical.encoders.table import is_table
from bical.errors import BicalError
from bical.generator.composed.composer import compose
from bical.generator.composed.decisions import decide
from bical.generator.composed.drafting import drafts_from, drafts_in_words
from bical.generator.composed.findings import TrainingSet, fit_findings
from bical.generator.composed.learning import learn_wording, misread
from bical.generator.composed.patches import (
    PATCH_BYTES,
    PatchEncoder,
    PatchScorer,
    fit_patches,
    worth_a_map,
)
from bical.generator.composed.saving import Trained, load_trained, save_trained
from bical.generator.composed.settings import ComposedOptions
from bical.generator.composed.thresholds import thresholds_of
from bical.generator.composed.tuning import TUNINGS
from bical.generator.composed.vectors import (
    CHUNK,
    Rows,
    Vectors,
    fit_vectors,
    sketch,
    stored_vectors,
)
from bical.generator.composed.views import FRONTAL, FeatureReader
from bical.generator.composed.wording import SiteWording, read_site_file
from bical.generator.composed.words import spelt_as
from bical.generator.drafts import Draft, names
from bical.generator.familiarity import UNFAMILIAR_IMAGE, KnownImages, KnownKinds
from bical.generator.interface import PROBABILITY, Context, Traits
from bical.generator.model_checks import image_encoder_use

log = logging.getLogger(__name__)


_TOO_LITTLE_EVIDENCE = "The model has too little evidence to state or deny any finding."
_EXPORTED_ENCODER = "encoder"
_POOL_SAMPLE = 1000
_FEWEST_KNOWN, _MOST_KNOWN = 300, 800


@dataclass(frozen=True)
class ComposedSettings:
    options: ComposedOptions = field(default_factory=ComposedOptions)


class Composed:
    version: ClassVar[int] = 1
    Settings: ClassVar[type] = ComposedSettings

    def __init__(self, settings: ComposedSettings, context: Context) -> None:
        self._options, self._context = settings.options, context
        self._reader = FeatureReader(_encoding(self._options), context.runtime)
        self._learnt: Trained | None = None
        self._vectors: Vectors | None = None
        self._patches: PatchScorer | None = None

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
        patches = PATCH_BYTES if options.patch_network == "always" else 0
        return 80 * features + 4 * width**2, 2 * features + patches

    @property
    def findings(self) -> list[str]:
        """The findings that it gives probabilities and heat maps for."""
        return self._trained.decisions.findings

    @property
    def encoder_name(self) -> str:
        """The hub name or the folder of its frozen encoder."""
        return self._reader.encoder.encoding.encoder

    def fit(self, studies: Studies, reports: Sequence[str]) -> pd.DataFrame:
        """Fit afresh, in one step. The loss is the log loss of the held-out probabilities."""
        keep_freed_memory()
        options, label, runtime = self._options, self._context.label, self._context.runtime
        studies, reports, strict = _readable(studies, reports, label)
        labels, tuning = label(reports), TUNINGS[options.findings_model]
        critical = _critical(labels, options)
        pool = self._context.pool() if self._context.pool else _sample(studies, _POOL_SAMPLE)
        studies, pool = (_as_read(some, options) for some in (studies, pool))
        data = TrainingSet.of(studies, labels, reports, pool, tuning)

        reader = self._reader = FeatureReader(_encoding(options), runtime)
        scaled_on = pool if tuning.scaled_on_pool else _sample(data.studies, tuning.block)
        vectors, usual_distance = fit_vectors(reader, scaled_on, tuning)
        scorer = patch_scores = None
        if options.patch_network == "always" and not reader.table:
            scorer, patch_scores = fit_patches(vectors, data, runtime, self._context.seed)
        model, held_out, population = fit_findings(
            vectors, data, tuning, patch_scores, options.abnormal_share
        )

        decisions = decide(labels, held_out, population, options)
        site, assessed = _site_wording(options), decisions.assessed
        wording = learn_wording(reports, labels, assessed, label, site, options.headings)
        # A round's model seldom drafts, so all rounds share one description of the pool's images.
        known = data.studies[: max(len(studies), _FEWEST_KNOWN)]
        known = pool if options.patch_network == "drafts" else known
        self._vectors, self._patches = vectors, scorer
        self._learnt = Trained(
            _encoding(options),
            model,
            vectors.centres,
            usual_distance,
            decisions,
            wording,
            len(studies),
            # A draft's No Finding must be safe to call normal. The best guess keeps CheXpert's.
            thresholds_of(
                strict[labels.columns], held_out, population, critical, options.abnormal_share
            ),
            misread(wording, label),
            KnownKinds.of(studies),
            # Telling another site from disease takes an image's separate cells.
            None if reader.table else _known_images(vectors, _sample(known, _MOST_KNOWN)),
            scorer.network if scorer else None,
        )
        right = np.where(labels == 1, held_out, 1 - held_out)
        return pd.DataFrame({"step": [1], "loss": [-np.log(right.clip(1e-9)).mean()]})

    def generate(self, studies: Studies) -> pd.DataFrame:
        """Return the best guess, with what a draft would have `stated`, `denied` or `suggested`."""
        probabilities = self.finding_probabilities(studies)
        drafts = drafts_in_words(probabilities, self._trained.thresholds, self._trained.wording)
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
        chunks = [self._trained.model.probabilities(*chunk) for chunk in self._chunks(studies)]
        return pd.DataFrame(np.concatenate(chunks), columns=self.findings)

    def generate_with_dropout(self, studies: Studies, passes: int, seed: int) -> pd.DataFrame:
        """Each pass drafts every study with its own random half of the features."""
        model = self._trained.model
        models = [model.with_dropout(derive_rng(seed, number)) for number in range(passes)]
        tables = []
        for chunk in self._chunks(studies):
            drafts = [self._best_guesses(thinned.probabilities(*chunk)) for thinned in models]
            table = pd.concat(drafts, keys=range(passes), names=["pass"]).reset_index("pass")
            tables.append(table.sort_index(kind="stable"))
        return pd.concat(tables, ignore_index=True)[["generated", "log_probability", "pass"]]

    def embed(self, studies: Studies) -> np.ndarray:
        """(studies, width): the frontal image as the ridge regression reads it, in fewer numbers.

        Version 1 of the findings model gives the main image's features, averaged over the grid.
        """
        if self._options.findings_model == 1 or self._reader.table or not self._learnt:
            means = [images.mean((1, 2), np.float32) for images in self.main_images(studies)]
            return np.concatenate(means)
        width = self._trained.model.scaler.mean[FRONTAL].size
        return np.concatenate(
            [sketch(rows.vectors[:, :width]) for rows, _ in self._chunks(studies)]
        )

    def heat_maps(self, studies: Studies) -> np.ndarray:
        """(studies, findings, rows, columns): each part's share in the patch network's score.

        The grid covers the whole main image, from the top left. A map that is not worth showing
        is all zeros.
        """
        known_as, thresholds = self._trained.wording.built_in, self._trained.thresholds
        is_shown = [worth_a_map(known_as(n), thresholds[n].positives) for n in self.findings]
        if not (self._patches and any(is_shown)):
            return np.zeros((len(studies), len(is_shown), 1, 1))
        is_frontal = np.concatenate([rows.main_is_frontal for rows, _ in self._chunks(studies)])
        return self._patches.heat_maps(studies) * np.outer(is_frontal, is_shown)[..., None, None]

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
        for start in range(0, len(studies), CHUNK):
            yield self._reader.main_images(studies[start : start + CHUNK])

    def save(self, folder: Path) -> None:
        save_trained(self._trained, folder)

    def load(self, folder: Path) -> None:
        trained = load_trained(folder)
        encoding = trained.encoding
        if self._reader.table and is_table(encoding.encoder):  # The file may have moved since.
            encoding = self._reader.encoder.encoding
        self._take_on(trained, FeatureReader(encoding, self._context.runtime))

    def export(self, folder: Path, examples: Studies) -> None:
        if self._reader.table:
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
        generator, trained = cls(ComposedSettings(), Context(runtime)), load_trained(folder)
        encoding = replace(trained.encoding, encoder=str(folder.absolute() / _EXPORTED_ENCODER))
        generator._take_on(trained, FeatureReader(encoding, runtime, needs_cache=False))
        return generator

    def _take_on(self, trained: Trained, reader: FeatureReader) -> None:
        self._learnt, self._reader, self._vectors, self._patches = trained, reader, None, None
        if network := trained.network:
            # Only a run that uses the network in every round reads the same patches again.
            grid, stores = reader.encoder.encoding, self._options.patch_network == "always"
            runtime = self._context.runtime
            encoder = PatchEncoder(grid, network.pixels, runtime, network.projection, stores)
            self._patches = PatchScorer(network, encoder)

    @property
    def _trained(self) -> Trained:
        if self._learnt is None:
            raise BicalError("The composed generator writes nothing until it has been trained.")
        return self._learnt

    def _chunks(self, studies: Studies) -> Iterator[tuple[Rows, np.ndarray | None]]:
        """Yield what the findings model reads: vectors, and any patch scores."""
        trained = self._trained
        if self._vectors is None:
            self._vectors = stored_vectors(self._reader, trained.model.scaler, trained.view_centres)
        for start in range(0, len(studies), CHUNK):
            some = _as_read(studies[start : start + CHUNK], self._options)
            # The patches come first, as their pass over a new image may also give its grid.
            scores = self._patches.scores(some) if self._patches else None
            rows = self._vectors.of(some)
            if scores is not None:
                scores = np.where(rows.main_is_frontal[:, None], scores, np.nan)
            yield rows, scores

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
    if options.other_views and options.indication:
        return studies
    last = None if options.other_views else 1
    read = (
        study._replace(
            images=study.images[:last], indication=study.indication if options.indication else ""
        )
        for study in studies
    )
    return Studies(tuple(read))


def _sample(studies: Studies, most: int) -> Studies:
    return studies[:: -(-len(studies) // most)]


def _readable(
    studies: Studies, reports: Sequence[str], label: Callable[..., pd.DataFrame]
) -> tuple[Studies, list[str], pd.DataFrame]:
    """Leave out the reports that the labeler cannot read, which would count as normal.

    Also return the others' strict labels.
    """
    strict = label(reports, strict=True)
    rows = np.flatnonzero(strict[NO_FINDING].notna())
    if not len(rows):
        raise BicalError(
            "The labeler can read none of the labelled reports, so there are no findings to learn. "
            "The built-in labeler reads English chest X-ray reports."
        )
    if left_out := len(reports) - len(rows):
        log.warning("Not learning from %d report(s) that the labeler cannot read", left_out)
    return studies[rows], [reports[row] for row in rows.tolist()], strict.iloc[rows]


@lru_cache(maxsize=1)
def _known_images(vectors: Vectors, studies: Studies) -> KnownImages | None:
    features = vectors.reader.features(studies, vectors.centres)
    return KnownImages.fit(_cells(features.images[features.present[:, FRONTAL], FRONTAL]))


def _cells(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), images.shape[1] * images.shape[2], images.shape[3])
