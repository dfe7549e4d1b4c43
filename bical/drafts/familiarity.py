"""Compare new studies with a sample of the pool, for a generator that cannot judge them itself."""

import logging

import numpy as np

from bical.compute.array_cache import ArrayCache
from bical.compute.cache import file_digests
from bical.data.studies import Studies
from bical.data.verify import file_problems
from bical.data.views import is_lateral
from bical.drafts.models import Model
from bical.generator.familiarity import FEWEST_IMAGES, KnownImages, KnownKinds
from bical.store.tables import read_studies

log = logging.getLogger(__name__)

_MOST_EXAMPLES = 128


def doubts_from_pool(model: Model, studies: Studies) -> list[str]:
    """Say why each study is outside what the model learnt from, or give "" if it is not.

    If the generator cannot embed images or its pool is gone, none is doubted and the log says so.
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
    pool = pool[~is_lateral(pool["view"])].sort_values("digest")[:_MOST_EXAMPLES]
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
