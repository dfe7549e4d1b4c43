"""The time and peak memory of one fit of `composed`, as the labels grow, on synthetic features.

    python benchmarks/many_labels.py [--labels 10000,100000]

Each study has a frontal and a lateral image, whose features have the default encoder's shape and
wait in a temporary cache, and a report. Each size has a process of its own, so that its peak memory
is its own. The AUC is of 1,000 further studies.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.metrics import roc_auc_score

from bical.compute.cache import digest
from bical.config.resolve import resolve_settings
from bical.data.studies import Studies, Study, StudyImage
from bical.encoders.image import ImageEncoder
from bical.encoders.settings import Encoding
from bical.experiment.rounds import open_generator

TESTED, SHAPE, SIGNAL = 1000, (5, 5, 384), 0.02
SENTENCES = {
    "Cardiomegaly": ("The heart is normal in size.", "The heart is enlarged."),
    "Atelectasis": ("The lungs are clear.", "There is basilar atelectasis."),
    "Pleural Effusion": ("No pleural effusion.", "There is a small pleural effusion."),
}


def synthetic(count: int) -> tuple[Studies, np.ndarray]:
    """The first studies are the same for any `count`."""
    studies = (
        Study(tuple(StudyImage("none.png", view, digest(n, view)) for view in ("PA", "LATERAL")))
        for n in range(count)
    )
    return Studies(tuple(studies)), np.random.default_rng(0).random((count, len(SENTENCES))) < 0.15


def fill_cache(count: int) -> None:
    settings, rng = resolve_settings("composed"), np.random.default_rng(1)
    options, (studies, present) = settings.composed, synthetic(count)
    encoding = Encoding(options.encoder, options.depths, options.pixels, options.grid)
    signs = SIGNAL * rng.standard_normal((len(SENTENCES), *SHAPE), np.float32)

    def features(rows: list[int]) -> np.ndarray:
        noise = rng.standard_normal((len(rows), *SHAPE), np.float32)
        return (noise + np.tensordot(present[np.array(rows) // 2], signs, 1)).astype(np.float16)

    keys = [image.digest for study in studies for image in study.images]
    ImageEncoder(encoding, settings.runtime).cache.fill(keys, features, "Making features")


def fit(count: int) -> tuple[float, float, float]:
    studies, present = synthetic(TESTED + count)
    reports = [
        " ".join(texts[has] for texts, has in zip(SENTENCES.values(), row, strict=True))
        for row in present.tolist()
    ]
    model = open_generator(resolve_settings("composed"))
    start = time.perf_counter()
    model.fit(studies[TESTED:], reports[TESTED:])
    seconds = time.perf_counter() - start
    probabilities = model.finding_probabilities(studies[:TESTED])[list(SENTENCES)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return seconds, peak, roc_auc_score(present[:TESTED], probabilities)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--labels", default="10000,100000")
    sizes = [int(size) for size in parser.parse_args().labels.split(",")]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["BICAL_CACHE"] = cache
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
            process.submit(fill_cache, TESTED + max(sizes)).result()
            first = None
            for size in sizes:
                seconds, peak, auc = process.submit(fit, size).result()
                first = first or seconds
                print(
                    f"{size:,} labels: {seconds:.0f} s, {seconds / first:.1f} times the first, "
                    f"{peak:.1f} GB, AUC {auc:.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
