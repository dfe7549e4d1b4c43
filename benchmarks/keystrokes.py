"""Count the keys that a simulated reader presses to get from the template to the real report.

    python benchmarks/keystrokes.py RUN [--labels 1000] [--strategy random]

RUN is a finished run of `composed` whose test studies have reports. For each seed, the model with
`--labels` reports drafts the test studies, and those same reports supply Tab's sentences. The text
is changed by the reading room's own functions. There are two readers:

- "word for word" ends with exactly the real report's sentences, in any order.
- "same findings" keeps each sentence that the real report does not contradict, and writes the real
  report's sentences that are not plainly normal. It leaves out one whose findings, sides included,
  the model's sentences already give, and so loses its details, such as a size.

A character costs one key, and deleting a sentence two (select it, delete). Tab costs one, and is
pressed as soon as the sentence on offer is the wanted one. A suggestion costs one key, and one more
for each step to its side. It is accepted if it is true and saves keys. Reading, moving the cursor
and signing are free, so this says nothing of time.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bical.campaign.room.assistance import common_sentences, put_in
from bical.campaign.room.statistics import read_findings
from bical.campaign.room.text import Text
from bical.config.stored import recorded_settings
from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.experiment.rounds import Round, open_generator
from bical.experiment.training import fit_drafting_model
from bical.generator.composed.composer import contradicts
from bical.generator.composed.sentences import is_normal
from bical.generator.composed.wording import read_site_file
from bical.generator.drafts import Draft, write_drafts
from bical.labelers.rules import RulesLabeler
from bical.store import RunFolder
from bical.store.tables import read_studies

LABELER = RulesLabeler()
FEWEST_LETTERS, DELETING = 2, 2
SIDES = {frozenset(["left"]): "left", frozenset(["right"]): "right"}
SIDES[frozenset(["left", "right"])] = "bilateral"


class Typist:
    def __init__(self, sentences: Sequence[str] = ()) -> None:
        self.offered: dict[str, str] = {}
        for sentence in map(str.lower, reversed(sentences)):
            self.offered |= {sentence[:n]: sentence for n in range(FEWEST_LETTERS, len(sentence))}

    def keys(self, sentence: str) -> int:
        """Return the keys for a sentence and the space after it, which Tab adds by itself."""
        wanted = sentence.lower()
        found = (n for n in range(len(wanted)) if self.offered.get(wanted[:n]) == wanted)
        return next(found, len(wanted)) + 1


Reader = Callable[[Text, Text, Typist], int]


def findings_in(text: str) -> dict[str, frozenset[str]]:
    return {
        name: sides for name, sides in read_findings(LABELER, text).items() if name != NO_FINDING
    }


def word_for_word(text: Text, real: Text, typist: Typist) -> int:
    have, wanted = ({sentence.lower() for sentence in one.sentences} for one in (text, real))
    return DELETING * len(have - wanted) + sum(map(typist.keys, wanted - have))


def same_findings(text: Text, real: Text, typist: Typist) -> int:
    true, keys, given = findings_in(real.report), 0, {}
    is_abnormal = NO_FINDING not in read_findings(LABELER, real.report)
    for sentence in text.sentences:
        if stated := findings_in(sentence):
            is_wrong = not stated.keys() <= true.keys()
            given |= {} if is_wrong else stated
        else:
            is_wrong = any(contradicts(name, sentence, {}) for name in true)
            is_wrong |= is_abnormal and sentence in text.impression
        keys += DELETING * (is_wrong and sentence not in real.sentences)
    for sentence in set(real.sentences) - set(text.sentences):
        stated = findings_in(sentence)
        is_given = stated and all(
            name in given and sides <= given[name] for name, sides in stated.items()
        )
        if not (is_given or is_normal(sentence) or NO_FINDING in read_findings(LABELER, sentence)):
            keys += typist.keys(sentence)
    return keys


def with_draft(reader: Reader, text: Text, real: Text, draft: Draft, typist: Typist) -> int:
    for prediction in draft.stated:
        text = put_in(text, draft, prediction.finding)
    true, pressed = findings_in(real.report), 0
    for prediction in (*draft.stated, *draft.suggested):
        if prediction.finding in true:
            side = SIDES.get(true[prediction.finding], "") if prediction.sided else ""
            presses = ["", *prediction.sided].index(side) + (prediction in draft.suggested)
            accepted = put_in(text, draft, prediction.finding, side)
            if presses + reader(accepted, real, typist) < reader(text, real, typist):
                text, pressed = accepted, pressed + presses
    return pressed + reader(text, real, typist)


def count_keys(round_: Round) -> list[dict[str, Any]]:
    """Return a row for each test study and reader, with the keys for each kind of help."""
    run, folder = round_.run, round_.folder
    studies = read_studies(run.studies).query("split == 'test'")
    reports = pd.read_parquet(run.reports).set_index("id")["report"]
    generator = open_generator(round_.settings, fit_drafting_model(round_))
    drafts = write_drafts(generator, Studies.from_table(studies))
    site = read_site_file(folder.model / "wording.yaml")
    template = Text(" ".join(site.template), site.impression)
    alone, with_tab = Typist(), Typist(common_sentences(pd.read_parquet(folder.labelled)["report"]))
    return [
        {
            "reader": name,
            "no text": reader(Text(), real, alone) if reader is word_for_word else None,
            "template": reader(template, real, alone),
            "+ draft": with_draft(reader, template, real, draft, alone),
            "+ Tab": reader(template, real, with_tab),
            "+ both": with_draft(reader, template, real, draft, with_tab),
        }
        for real, draft in zip(map(Text.of, reports[studies.index]), drafts, strict=True)
        for name, reader in (("word for word", word_for_word), ("same findings", same_findings))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--strategy", default="random")
    arguments = parser.parse_args()
    run, rows = RunFolder.open(arguments.run), []
    for trial, folder in run.finished_rounds():
        is_wanted = trial.strategy == arguments.strategy and folder.model.exists()
        if is_wanted and len(pd.read_parquet(folder.labelled)) == arguments.labels:
            round_ = Round(run, trial, folder.number, recorded_settings(run))
            rows += [row | {"seed": trial.seed} for row in count_keys(round_)]
    if not rows:
        parser.error(f"The run has no {arguments.strategy} model of {arguments.labels} labels.")
    table = pd.DataFrame(rows)
    by_seed = table.groupby(["reader", "seed"]).mean()
    print(f"Mean keys a report, on {len(table) // len(by_seed)} test studies:")
    print(by_seed.round(1), by_seed.groupby("reader").mean().round(1), sep="\n\n")


if __name__ == "__main__":
    main()
