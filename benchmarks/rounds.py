"""`bical run` against an earlier release's, in turns, as a user runs it.

    python benchmarks/rounds.py DATA EARLIER_BICAL [--turns 3] [--cache FOLDER]

EARLIER_BICAL is the `bical` command in that release's environment. Each side runs the preset
`composed`, with a cache and a Prefect database of its own. The first run starts with both empty.
The later ones find the images' features in the cache, and each starts a new run folder. The last
has other seeds, so the reports that it generates are not in the cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.turns import in_turns, require


@dataclass
class Side:
    command: Path
    folder: Path
    given: argparse.Namespace
    runs: int = 0

    def run(self, strategies: str, *changes: str, first_seed: int = 0) -> int:
        """Run one experiment, and return how many studies it picked."""
        given, out = self.given, self.folder / f"run-{self.runs}"
        seeds = ",".join(map(str, range(first_seed, first_seed + given.seeds)))
        self.runs += 1
        command = [self.command, "run", given.data, "--preset", "composed", "--out", out]
        command += ["--strategies", strategies, "--seeds", seeds]
        command += ["--rounds", given.rounds, "--batch", given.batch, *changes]
        command += [part for setting in given.set for part in ("--set", setting)]
        own = {"BICAL_CACHE": self.folder / "cache", "PREFECT_HOME": self.folder / "prefect"}
        ended = subprocess.run(list(map(str, command)), env=os.environ | own, capture_output=True)
        if ended.returncode:
            sys.exit(f"{self.command} failed:\n{ended.stderr.decode()}")
        return len(pd.read_parquet(out / "selections.parquet"))


def same_work(ours: int, theirs: int) -> str:
    return require(ours == theirs, f"they picked {ours:,} and {theirs:,} studies")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("--strategies", nargs="+", default=["random,bical", "random,findings"])
    parser.add_argument("--seeds", type=int, default=3, help="How many seeds.")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--batch", type=int, default=100)
    parser.add_argument("--turns", type=int, default=3, help="Of each cached run.")
    parser.add_argument("--set", action="append", default=[], help="A setting, for both sides.")
    parser.add_argument("--cache", type=Path, help="Start from a copy of it, with no first run.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ours = Side(Path(sys.executable).with_name("bical"), Path(scratch, "ours"), given)
        earlier = Side(given.earlier, Path(scratch, "earlier"), given)

        def compare(title: str, strategies: str, turns: int, first_seed: int = 0) -> None:
            work = f"{title}: {strategies}, {given.seeds} seed(s), {given.rounds} round(s)"
            jobs = (
                partial(side.run, strategies, first_seed=first_seed) for side in (ours, earlier)
            )
            print(in_turns(work, *jobs, same_work, turns), flush=True)

        if given.cache:
            for side in (ours, earlier):
                shutil.copytree(given.cache, side.folder / "cache")
                # This encodes what the copy lacks, and sets up Prefect's database.
                side.run(given.strategies[0], "--seeds", "999", "--rounds", "2")
        else:
            compare("A first run", given.strategies[0], 1)
        for strategies in given.strategies:
            compare("With cached features", strategies, given.turns)
        compare("With new seeds", given.strategies[0], 1, first_seed=given.seeds)


if __name__ == "__main__":
    main()
