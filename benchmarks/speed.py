"""bical against what a competent user would write, in turns in one process.

    python benchmarks/speed.py [--quick] [--json] [--only generation,dropout] [--model FOLDER]

A ratio is the baseline's median time over ours. It needs torch, transformers, numpy, pandas,
pyarrow and pillow, and no network. Two baselines also need scikit-learn and accelerate.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[1]))  # bical need not be installed

from benchmarks import full_size
from benchmarks.turns import Comparison, in_turns, require, timed
from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.encoders.neighbours import nearest_and_furthest, unit
from bical.generator import Context
from bical.generator.encoder_decoder.generator import EncoderDecoder
from bical.generator.encoder_decoder.gpt2 import teacher_force
from bical.generator.encoder_decoder.settings import Recipe

PASSES, NEIGHBOURS, WIDTH = 10, 10, 768
BASELINE_NEEDS = {"neighbours": "sklearn", "training": "accelerate"}


@dataclass(frozen=True)
class Sizes:
    turns: int
    images: int
    batches: tuple[int, ...]
    """The baseline is tried at each, and runs at the best."""
    dropout_images: int
    vectors: int
    steps: int


SIZES = {
    # The quick run takes the batch that the full one finds best on two cores.
    ("cpu", True): Sizes(1, 64, (64,), 6, 12_000, 2),
    ("cpu", False): Sizes(3, 128, (32, 64, 128), 6, 34_463, 2),
    ("cuda", True): Sizes(3, 512, (64, 256, 512), 50, 12_000, 20),
    ("cuda", False): Sizes(5, 1024, (64, 128, 256, 512, 1024), 200, 34_463, 50),
}


@dataclass
class Bench:
    folder: Path
    sizes: Sizes
    runtime: Runtime
    fine_tuned: Path | None

    @cached_property
    def paths(self) -> list[Path]:
        return full_size.write_films(self.folder, self.sizes.images)

    @cached_property
    def generator(self) -> EncoderDecoder:
        generator = full_size.random_generator(self.folder, self.runtime)
        paths = self.paths
        generator.inputs.prepare(Studies.of(paths))
        generator.embed(Studies.of(paths[:1]))  # builds it
        return generator

    @cached_property
    def model(self) -> Any:
        return full_size.as_transformers(self.generator)

    @cached_property
    def best_batch(self) -> int:
        """By one batch of each size. This also warms both sides up."""
        self.ours(self.generator, self.paths[:2], np.array([3, 4]))
        full_size.plain_generate(self.generator, self.model, self.paths[:2], np.array([3, 4]), 2)
        if len(self.sizes.batches) == 1:
            return self.sizes.batches[0]
        each = {}
        for size in self.sizes.batches:
            job = self.generator, self.model, self.paths[:size], full_size.report_lengths(size)
            each[size] = timed(lambda: full_size.plain_generate(*job, size))[0] / size  # noqa: B023
            print(f"generate at batch {size}: {each[size]:.3f} s a report", file=sys.stderr)
        return min(each, key=each.__getitem__)

    def ours(
        self,
        generator: EncoderDecoder,
        paths: list[Path],
        lengths: np.ndarray | None,
        passes: int = 0,
    ) -> list[str]:
        images, end = Studies.of(paths), generator.network.end
        with nullcontext() if lengths is None else full_size.ending_ours(lengths, end):
            if passes:
                return list(generator.generate_with_dropout(images, passes, seed=0)["generated"])
            return list(generator.generate(images)["generated"])

    def same_texts(self, ours: list[str], theirs: list[str]) -> str:
        same = sum(a == b for a, b in zip(ours, theirs, strict=True))
        found = f"{same} of {len(ours)} texts are the same, and {len(set(ours))} are distinct"
        if self.runtime.dtype() == torch.float32:
            return require(same == len(ours), found)
        return f"{found}; mixed precision rounds differently, so check with --precision fp32"


def generation(bench: Bench) -> Comparison:
    generator, paths, batch = bench.generator, bench.paths, bench.best_batch
    lengths = full_size.report_lengths(len(paths))
    return in_turns(
        f"{len(paths)} reports, against generate at batch {batch}",
        lambda: bench.ours(generator, paths, lengths),
        lambda: full_size.plain_generate(generator, bench.model, paths, lengths, batch),
        bench.same_texts,
        bench.sizes.turns,
    )


def dropout(bench: Bench) -> Comparison:
    generator, paths = bench.generator, bench.paths[: bench.sizes.dropout_images]
    lengths, batch = full_size.report_lengths(len(paths) * PASSES), bench.best_batch

    def baseline() -> list[str]:
        try:
            model = bench.model.train()
            return full_size.plain_generate(generator, model, paths, lengths, batch, PASSES)
        finally:
            bench.model.eval()

    def agree(*sides: list[str]) -> str:
        # The masks differ, so the tokens do. The tests compare the passes' distributions.
        words = [[len(text.split()) + 1 for text in side] for side in sides]
        distinct = [len({text[:30] for text in side}) for side in sides]
        found = f"the lengths are the same; {distinct[0]} and {distinct[1]} distinct openings"
        return require(words[0] == words[1] == list(lengths) and min(distinct) > len(paths), found)

    return in_turns(
        f"{PASSES} passes over {len(paths)} images, against generate with each encoded once",
        lambda: bench.ours(generator, paths, lengths, PASSES),
        baseline,
        agree,
        bench.sizes.turns,
    )


def neighbours(bench: Bench) -> Comparison:
    from sklearn.neighbors import NearestNeighbors

    vectors = np.random.default_rng(0).standard_normal((bench.sizes.vectors, WIDTH), np.float32)

    def baseline() -> tuple[np.ndarray, np.ndarray]:
        # On unit vectors Euclid's order is the cosine's, and it has scikit-learn's quickest code.
        points = unit(vectors)
        search = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute").fit(points)
        return search.kneighbors()[1], search.kneighbors(-points)[1]

    def agree(ours: Any, theirs: Any) -> str:
        points, (side, row, rank) = unit(vectors), np.nonzero(np.array(ours) != np.array(theirs))
        mine, other = (points[np.array(found)[side, row, rank]] for found in (ours, theirs))
        gap = np.abs((points[row] * (mine - other)).sum(1)).max(initial=0)
        return require(gap < 1e-5, f"{len(row)} neighbours differ, by at most {gap:.0e} in cosine")

    return in_turns(
        f"nearest and furthest {NEIGHBOURS} of {len(vectors):,} × {WIDTH}, against scikit-learn",
        lambda: nearest_and_furthest(vectors, NEIGHBOURS, bench.runtime.torch_device()),
        baseline,
        agree,
        bench.sizes.turns,
    )


def training(bench: Bench) -> Comparison:
    generator, model, plan = bench.generator, bench.model, bench.generator.settings.training
    count, rng = bench.sizes.steps * plan.batch, np.random.default_rng(0)
    paths, end = bench.paths[:count], generator.network.end
    reports = [
        [*rng.integers(end, size=n - 1).tolist(), end] for n in full_size.report_lengths(count)
    ]
    texts = generator.tokenizer.batch_decode(reports, skip_special_tokens=True)
    images, pixels = Studies.of(paths), full_size.read_pixels(generator, paths)

    def collate(rows: list[int]) -> dict[str, torch.Tensor]:
        labels = [torch.tensor(reports[row]) for row in rows]
        padded = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
        return {"pixel_values": pixels[rows], "labels": padded}

    def baseline() -> None:
        dtype = bench.runtime.dtype()
        arguments = transformers.TrainingArguments(
            str(bench.folder / "trainer"),
            per_device_train_batch_size=plan.batch,
            num_train_epochs=1,
            learning_rate=plan.learning_rate,
            weight_decay=plan.weight_decay,
            optim="adamw_torch_fused",
            use_cpu=model.device.type == "cpu",
            bf16=dtype == torch.bfloat16,
            fp16=dtype == torch.float16,
            remove_unused_columns=False,
            save_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        trainer = transformers.Trainer(model, arguments, collate, list(range(count)))
        trainer.train()
        trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False).eval()

    @torch.no_grad()
    def agree(*_: Any) -> str:
        batch = {name: value.to(model.device) for name, value in collate([0, 1]).items()}
        forced = teacher_force(generator.network, generator._encode(images[:2])[0], reports[:2])
        ours = float(torch.nn.functional.cross_entropy(*forced))
        theirs = float(model(**batch).loss)
        return require(abs(ours - theirs) < 1e-3, f"loss without dropout: {ours:.5f}, {theirs:.5f}")

    return in_turns(
        f"{bench.sizes.steps} steps of {plan.batch} studies, against Trainer",
        lambda: generator.fit(images, texts),
        baseline,
        agree,
        bench.sizes.turns,
    )


def fine_tuned(bench: Bench) -> Comparison:
    """A real model's own outputs, at their own lengths."""
    assert bench.fine_tuned
    generator, paths = (
        EncoderDecoder(Recipe(), Context(bench.runtime)),
        bench.paths[: bench.sizes.images // 4],
    )
    generator.load(bench.fine_tuned)
    model, batch = full_size.as_transformers(generator), min(bench.best_batch, len(paths))

    @torch.no_grad()
    def agree(ours: list[str], theirs: list[str]) -> str:
        # The most that verifying known reports could give: every draft right, and free to find.
        def verify() -> None:
            for start in range(0, len(paths), 8):
                states, _ = generator._encode(Studies.of(paths[start : start + 8]))
                reports = generator.tokenize(ours[start : start + 8])
                float(
                    torch.nn.functional.cross_entropy(
                        *teacher_force(generator.network, states, reports)
                    )
                )

        with bench.runtime.autocast():
            ceiling = timed(verify)[0]
        tokens = np.mean([len(ids) for ids in generator.tokenize(ours)])
        return (
            f"{bench.same_texts(ours, theirs)}; {tokens:.0f} tokens on average; verifying "
            f"perfect drafts instead takes {ceiling:.2f} s"
        )

    return in_turns(
        f"{len(paths)} reports by the fine-tuned model, against generate at batch {batch}",
        lambda: bench.ours(generator, paths, None),
        lambda: full_size.plain_generate(generator, model, paths, None, batch),
        agree,
        bench.sizes.turns,
    )


# Training changes the weights, so it comes last.
STEPS: dict[str, Callable[[Bench], Comparison]] = {
    step.__name__: step for step in (generation, dropout, neighbours, fine_tuned, training)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="smaller, in a few minutes")
    parser.add_argument("--json", action="store_true", help="print only the ratios")
    parser.add_argument("--only", default=",".join(STEPS), help="some of: %(default)s")
    parser.add_argument("--model", type=Path, help="a model of a `paper` run, for fine_tuned")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16", "fp16"])
    given = parser.parse_args()
    if unknown := set(given.only.split(",")) - set(STEPS):
        parser.error(f"--only has no step {min(unknown)}")
    runtime = Runtime(device=given.device, precision=given.precision)
    runtime.check()
    device, ratios = runtime.torch_device(), {}
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    shown = sys.stderr if given.json else sys.stdout
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        os.environ.update(BICAL_CACHE=folder, BICAL_NO_BARS="1")
        print(f"{name}, {torch.get_num_threads()} threads, {runtime.dtype()}", file=shown)
        bench = Bench(Path(folder), SIZES[device.type, given.quick], runtime, given.model)
        for step, measure in STEPS.items():
            if step not in given.only.split(",") or (measure is fine_tuned and not given.model):
                continue
            if step in BASELINE_NEEDS and not find_spec(BASELINE_NEEDS[step]):
                print(f"{step}: not measured, as {BASELINE_NEEDS[step]} is missing", file=shown)
                ratios[step] = None
                continue
            comparison = measure(bench)
            ratios[step] = round(comparison.ratio, 3)
            print(f"{step}: {comparison}", file=shown, flush=True)
    if given.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
