"""Cached labels and stored scores are reused while `rules.VERSION` stays the same."""

import random
from collections.abc import Set
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from bical.compute.cache import digest
from bical.labelers import rules
from bical.labelers.rules.vocabulary_file import load_findings

# Never change an entry. If the labels change, raise `rules.VERSION` and add one.
FINGERPRINTS = {
    2: "f5e466415ddc8fcf",
    3: "7ede48ebb653b422",
}
LAYOUT = [". ", ", ", " ", " ", " ", "\n", "\n\n", ": ", ". History: ", ". Findings: "]
LAYOUT += [" - ", " ? ", " of the ", "\nAddendum: ", "<p>", " (-) ", " evid. ", "\n- "]


def spelt_out(value):
    """The vocabulary's content in a fixed order, whatever its file's layout and comments."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    if isinstance(value, dict):
        return sorted((key, spelt_out(item)) for key, item in value.items())
    if isinstance(value, tuple):
        return [spelt_out(item) for item in value]
    return sorted(value) if isinstance(value, Set) else str(value)


def mixtures(vocabulary):
    """Seeded texts in which every kind of phrase, word and mark meets the others."""
    groups = dict(spelt_out(vocabulary.grammar))
    for words, meaning in sorted(vocabulary.meanings.items()):
        groups.setdefault(tuple(sorted(meaning.kinds)), []).append(" ".join(words))
    rng, choices = random.Random(0), list(groups.values())
    for _ in range(1500):
        phrases = [rng.choice(rng.choice(choices)) for _ in range(3)]
        for common in (["effusion", "heart", "Pneumonia", "tube", "efusion"], ["no", "the", "or"]):
            phrases.insert(rng.randrange(4), rng.choice(common))
        yield "".join(phrase + rng.choice(LAYOUT) for phrase in phrases)


def test_the_labels_do_not_change_without_a_new_version():
    vocabulary = load_findings().vocabulary
    texts, labeler = list(mixtures(vocabulary)), rules.RulesLabeler()
    texts += list(pd.read_csv(Path(__file__).with_name("wordings.csv"))["text"])
    outputs = labeler.label(texts).tolist(), labeler.normal(texts).tolist()
    fingerprint = digest(spelt_out(vocabulary), outputs)[:16]
    assert FINGERPRINTS.get(rules.VERSION) == fingerprint, "Raise rules.VERSION, and add an entry."
