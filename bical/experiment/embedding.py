"""The steps that embed the pool's images, find their neighbours, and embed generated reports."""

from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bical.config.generators import plan_generator
from bical.config.settings import Settings
from bical.config.stored import recorded_settings
from bical.config.strategies import named_strategy
from bical.data.studies import Studies
from bical.encoders.image import ImageEncoder
from bical.encoders.neighbours import cached_neighbours, nearest_and_furthest, unit
from bical.encoders.table import read_embeddings
from bical.encoders.text import TextEncoder
from bical.experiment.encoders import CHESS, OWN_ENCODER, encoder_file, encoder_key
from bical.experiment.rounds import Round
from bical.experiment.splits import read_split
from bical.experiment.timing import timed
from bical.generator.composed.sentences import split_sentences
from bical.store import RunFolder
from bical.store.tables import read_arrays, read_small, read_studies, write_arrays
from bical.strategies import Needs


class Embedded(NamedTuple):
    vectors: int
    width: int
    computed: int
    """How many of the vectors the cache lacked."""


def encoders_to_run(run: RunFolder, needs: Needs, settings: Settings) -> set[str]:
    """Return the frozen encoders that must embed the whole pool before such a trial starts.

    A generator encodes just the studies that it is given. But if another strategy of the run will
    embed the pool with the generator's model, that comes first, so that no image is encoded twice.
    """

    def encoder_of(needs: Needs) -> set[str]:
        return {settings.image_encoder(needs)} - {OWN_ENCODER} if needs.image_encoding else set()

    recorded = recorded_settings(run)
    others = [named_strategy(recorded, name) for name in recorded.strategies]
    later = {name for other in others for name in encoder_of(other.needs)}
    return encoder_of(needs) | (later & set(plan_generator(settings).traits.models))


@timed("embed images")
def embed_images(run: RunFolder, name: str, settings: Settings) -> Embedded:
    pool = read_studies(run.studies, None if settings.scoring.repeated_splits else "train")
    studies, file = Studies.from_table(pool), encoder_file(name, settings)
    if file and name != CHESS:
        vectors, computed = read_embeddings(file, pool.index), 0
    else:
        encoder = _image_encoder(name, file, settings)
        computed = encoder.prepare(studies)
        vectors = encoder.embed(studies)
    write_arrays(
        run.image_embeddings(encoder_key(name)), id=pool.index.to_numpy(), embedding=vectors
    )
    return Embedded(len(vectors), vectors.shape[1], computed)


@timed("find neighbours")
def find_neighbours(
    run: RunFolder, name: str, k: int, settings: Settings, seed: int | None = None
) -> dict[str, float]:
    """Search within the pool, which is `seed`'s own if one is given. Return a few facts."""
    arrays = read_arrays(run.image_embeddings(encoder_key(name)))
    if seed is not None:
        in_pool = pd.Index(arrays["id"]).isin(read_split(run, settings, seed, "train").rows.index)
        arrays = {column: values[in_pool] for column, values in arrays.items()}
    nearest, furthest = cached_neighbours(arrays["embedding"], k, settings.runtime.torch_device())
    target = run.neighbours(encoder_key(name), k, seed)
    write_arrays(target, id=arrays["id"], nearest=nearest, furthest=furthest)
    points = unit(arrays["embedding"])
    near, far = (
        1 - np.einsum("nd,nd->n", points, points[side[:, 0]]) for side in (nearest, furthest)
    )
    return {
        "neighbours on each side": nearest.shape[1],
        "median distance to the nearest": float(np.median(near)),
        "median distance to the furthest": float(np.median(far)),
        "images with a duplicate": int((near < 1e-6).sum()),
        "images that are anyone's furthest": len(np.unique(furthest)),
    }


@timed("embed images with the generator")
def embed_with_generator(round_: Round) -> Embedded:
    """The generator's encoder changes as it trains, so this is done again in each round."""
    model: Any = round_.selecting_model()
    ids, vectors = round_.pool.rows.index.to_numpy(), model.embed(round_.pool.studies)
    if k := round_.needs.neighbours:
        nearest, furthest = nearest_and_furthest(vectors, k, round_.settings.runtime.torch_device())
        write_arrays(round_.folder.neighbours, id=ids, nearest=nearest, furthest=furthest)
    write_arrays(round_.folder.image_embeddings, id=ids, embedding=vectors)
    return Embedded(len(vectors), vectors.shape[1], len(vectors))


@timed("embed texts")
def embed_texts(round_: Round) -> Embedded:
    """Embed each distinct report that was generated for the pool, or each distinct sentence."""
    settings = round_.settings
    generated = read_small(round_.folder.pool_generations, ["generated"])["generated"]
    texts = sorted(generated.unique())
    encoder = TextEncoder(settings.text_encoder(round_.needs), settings.runtime)
    by_sentence = settings.encoders.by_sentence and settings.generator.kind == "composed"
    parts = [(by_sentence and split_sentences(text)) or [text] for text in texts]
    rows, distinct = pd.factorize(np.array(list(chain.from_iterable(parts)), object))
    computed, embedded = encoder.prepare(distinct.tolist()), encoder.embed(distinct.tolist())
    ends = np.cumsum(list(map(len, parts)))
    vectors = np.stack([embedded[own].mean(0) for own in np.split(rows, ends[:-1])])
    write_arrays(round_.folder.text_embeddings, text=np.array(texts, object), embedding=vectors)
    return Embedded(len(embedded), embedded.shape[1], computed)


def _image_encoder(name: str, checkpoint: Path | None, settings: Settings) -> ImageEncoder:
    if checkpoint:
        return ImageEncoder.chess(checkpoint, settings.runtime)
    # Where the generator reads frozen features of the same model, one pass serves both.
    uses = plan_generator(settings).traits.model_uses
    features = next((use.features for use in uses if use.features), None)
    if features and features.encoder == name and not features.depths:
        return ImageEncoder(features, settings.runtime)
    return ImageEncoder.pretrained(name, settings.runtime, also=features)
