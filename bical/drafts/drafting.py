"""Draft reports for new studies with the model of a run or a campaign, or an exported one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.array_cache import ArrayCache
from bical.compute.cache import file_digests
from bical.config.resolve import Overrides, override_texts
from bical.data.studies import Studies
from bical.data.verify import file_problems
from bical.data.views import is_lateral
from bical.drafts.inputs import Request, data_settings, read_requests
from bical.drafts.models import Model, open_model
from bical.errors import BicalError
from bical.evaluation.worklist import EvaluationFolder
from bical.generator import PROBABILITY
from bical.generator.drafts import Draft, names, write_drafts
from bical.generator.familiarity import FEWEST_IMAGES, KnownImages, KnownKinds
from bical.labelers import labels_to_show, load_labeler
from bical.store.damage import report_corrupt_files
from bical.store.tables import read_studies

log = logging.getLogger(__name__)

NOTICE = "Drafted by a model, for research only. Not for diagnosis."
PRELIMINARY = f"PRELIMINARY AND UNVERIFIED. {NOTICE}"

_POOL_SAMPLE = 128

Drafted = tuple[Request, Draft]
"""A study and its draft. The draft of a study with no readable image has only its warning."""


@dataclass(frozen=True)
class Drafts:
    items: list[Drafted]
    model: Model
    set_aside_below: float | None = None
    """The priority below which an evaluation allows it, if the user asked to set studies aside."""

    def is_set_aside(self, draft: Draft) -> bool:
        return not draft.warning and draft.priority < (self.set_aside_below or 0)

    def table(self) -> pd.DataFrame:
        """Return a row a draft."""
        table = pd.DataFrame(
            {
                "id": request.id,
                "draft": draft.text,
                "findings": names(draft.stated),
                "suggested": names(draft.suggested),
                "denied": "; ".join(draft.denied),
                "not_assessed": "; ".join(draft.not_assessed),
                "hedged": "; ".join(draft.hedged),
                "priority": round(draft.priority, 4),
                "warning": draft.warning,
                "notes": draft.notes,
                "accession": request.accession,
                "study_uid": request.study_uid,
                "study_id": request.study_id,
                "image": request.image,
                "probability": round(np.exp(draft.log_probability), 4),
            }
            for request, draft in self.items
        )
        if self.set_aside_below is not None:
            table["set_aside"] = [self.is_set_aside(draft) for _, draft in self.items]
        probabilities = pd.DataFrame([draft.probabilities for _, draft in self.items], table.index)
        table = table.join(probabilities.round(4).rename(columns=lambda name: PROBABILITY + name))
        return table.assign(model=self.model.id, notice=NOTICE)


def draft_reports(
    run: str | Path,
    images: str | Path | Sequence[str | Path],
    *,
    strategy: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    settings: Overrides = (),
    set_aside: float | None = None,
    evaluation: str | Path | None = None,
) -> pd.DataFrame:
    """Draft reports with the model that had the most labels, and return a row for each.

    `run` is the folder of a run, of a campaign, or of a campaign's exported model. `images` is a
    folder or a manifest, which gives a row a study, or a list of image files, which gives a row
    an image. `settings` say how to read a manifest, as in `["data.columns.image=file"]`.
    docs/guides/drafts.md describes the columns.
    """
    sources = [images] if isinstance(images, str | Path) else list(images)
    model = open_model(run, strategy, seed, device)
    threshold = set_aside_threshold(model, set_aside, evaluation)
    requests = read_requests(sources, data_settings(override_texts(settings)))
    return make_drafts(model, requests, threshold).table()


def set_aside_threshold(
    model: Model, percent: float | None, evaluation: str | Path | None
) -> float | None:
    """Return the priority below which studies are set aside, or None if the user did not ask."""
    if percent is None and evaluation is None:
        return None
    if percent is None or evaluation is None:
        raise BicalError(
            "--set-aside and --evaluation go together: the percent of abnormal studies that may be "
            "missed, and the folder that `bical evaluate` wrote for this model at this site."
        )
    threshold = EvaluationFolder.open(evaluation).threshold(model.id, percent)
    if not threshold:
        log.warning("The evaluation does not show that this limit holds, so nothing is set aside.")
    return threshold


def make_drafts(
    model: Model, requests: Sequence[Request], set_aside_below: float | None = None
) -> Drafts:
    """Return a draft for each request, in order."""
    readable = [request for request in requests if request.study]
    studies = Studies(tuple(request.study for request in readable if request.study))

    def label(texts: Sequence[str]) -> pd.DataFrame:
        return labels_to_show(load_labeler(model.labeler), texts)

    with report_corrupt_files(model.source):
        doubts = [
            " ".join(request.warnings) if request.doubtful_image else doubt
            for request, doubt in zip(readable, _doubts_from_pool(model, studies), strict=True)
        ]
        written = write_drafts(model.generator, studies, doubts=doubts, as_batch=True, label=label)
    drafts, items = iter(written), []
    for request in requests:
        draft = next(drafts) if request.study else Draft()
        warnings = [draft.warning, *(own for own in request.warnings if own not in draft.warning)]
        items.append((request, replace(draft, warning=" ".join(filter(None, warnings)))))
    return Drafts(items, model, set_aside_below)


def printable(text: str) -> str:
    """Replace each character that cannot be printed with a space, but keep line feeds."""
    return "".join(mark if mark.isprintable() or mark == "\n" else " " for mark in text)


def _doubts_from_pool(model: Model, studies: Studies) -> list[str]:
    """Say why each study is outside what the model learnt from, or give "" if it is not.

    This compares them with a sample of the pool, for a generator that cannot judge them itself. If
    it cannot embed images or its pool is gone, no image is doubted and the log says so.
    """
    if not len(studies) or hasattr(model.generator, "draft"):
        return [""] * len(studies)
    examples = _pool_sample(model)
    of_images = [""] * len(studies)
    can_compare = hasattr(model.generator, "embed") and len(examples) >= FEWEST_IMAGES
    if can_compare and (known := KnownImages.fit(_embed_once(model, examples)[:, None])):
        scores = known.scores(model.generator.embed(studies)[:, None])
        of_images = known.doubts(scores, as_batch=True)
    else:
        log.info("The images are not compared with those that this model learnt from")
    kinds = KnownKinds.of(examples)
    return [kinds.doubt(study) or doubt for study, doubt in zip(studies, of_images, strict=True)]


def _pool_sample(model: Model) -> Studies:
    """Take a fixed random sample of the pool's frontal images, of those that are still there."""
    if not (model.studies_file and model.studies_file.exists()):
        return Studies(())
    pool = read_studies(model.studies_file, "train").drop_duplicates("digest")
    pool = pool[~is_lateral(pool["view"])].sort_values("digest")[:_POOL_SAMPLE]
    pool = pool[file_problems(pool["image"]) == ""]
    return Studies.from_table(pool[pool["digest"] == file_digests(pool["image"].tolist())])


def _embed_once(model: Model, examples: Studies) -> np.ndarray:
    """A trained encoder takes far longer over the sample than over one new image, so cache it."""
    cache = ArrayCache(f"pool-sample-{model.id}")
    cache.fill(
        examples.cache_keys,
        lambda rows: model.generator.embed(examples[rows]),
        "Embedding a sample of the pool",
    )
    return cache.get(examples.cache_keys)
