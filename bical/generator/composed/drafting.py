"""Writing a draft: the findings that the model may state, and the denials that it has earned."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import compress

import numpy as np
import pandas as pd

from bical.data.findings import NO_FINDING
from bical.generator.composed.composer import contradicts, names, position, under_headings
from bical.generator.composed.decisions import names_where
from bical.generator.composed.sentences import is_normal, split_sentences, trim, with_sides
from bical.generator.composed.thresholds import Thresholds
from bical.generator.composed.wording import Wording
from bical.generator.composed.words import lexicon, words_of
from bical.generator.drafts import Draft, Prediction

ANYTHING_ELSE = NO_FINDING
"""Stands for every abnormality outside the list of findings. Its thresholds are kept under this
name, and apply to 1 minus the probability of No Finding."""


def drafts_from(
    probabilities: pd.DataFrame, thresholds: Mapping[str, Thresholds], wording: Wording
) -> list[Draft]:
    """Return a draft for each row. `probabilities` has a column a finding."""

    def with_numbers(draft: Draft, row: dict[str, float]) -> Draft:
        stated, suggested = (
            tuple(replace(one, probability=row[one.finding]) for one in named)
            for named in (draft.stated, draft.suggested)
        )
        return replace(draft, stated=stated, suggested=suggested, probabilities=row)

    drafts = drafts_in_words(probabilities, thresholds, wording)
    return list(map(with_numbers, drafts, probabilities.to_dict("records")))


def drafts_in_words(
    probabilities: pd.DataFrame, thresholds: Mapping[str, Thresholds], wording: Wording
) -> list[Draft]:
    """As `drafts_from`, but quicker, as the drafts hold no probabilities."""
    findings = [name for name in probabilities.columns if name != NO_FINDING]
    denies = cache(lambda text: denied_by(text, findings, wording))
    denials_for = cache(partial(_denials, wording, findings, denies))
    sentences_of = cache(partial(_prediction, wording))
    critical = tuple(name for name in findings if thresholds[name].critical)

    @cache  # Most studies share what is said of them with others.
    def write(named: tuple[str, ...], stated: tuple[str, ...], unlikely: frozenset[str]) -> Draft:
        denials = denials_for(unlikely, frozenset(named))
        body = _findings_section(wording, list(denials), stated)
        denied = set().union(*denials.values())
        if is_normal_study := unlikely >= {*findings, ANYTHING_ELSE}:
            impression, denied = wording.impression, set(findings)
        else:
            impression = " ".join(filter(None, map(wording.conclusions.get, stated)))
        return Draft(
            under_headings(wording, body, impression),
            body,
            impression,
            stated=tuple(map(sentences_of, stated)),
            suggested=tuple(sentences_of(name) for name in named if name not in stated),
            denied=tuple(name for name in findings if name in denied),
            not_assessed=tuple(
                name for name in findings if not (name in named or thresholds[name].deny_below)
            ),
            checked=True,
            critical=critical,
            called_normal=is_normal_study,
        )

    columns, limits = probabilities.columns.to_numpy(object), [thresholds[n] for n in probabilities]
    is_finding, values = columns != ANYTHING_ELSE, probabilities.to_numpy()
    is_named = is_finding & (values >= [own.suggest_from for own in limits])
    is_stated = is_named & (values >= [own.state_from for own in limits])
    is_unlikely = np.where(is_finding, values, 1 - values) < [own.deny_below for own in limits]
    order = np.argsort(-values, axis=1, kind="stable")
    ranked = columns[order].tolist()
    named, stated = (
        map(tuple, map(compress, ranked, np.take_along_axis(mask, order, 1).tolist()))
        for mask in (is_named, is_stated)
    )
    return list(map(write, named, stated, map(frozenset, names_where(columns, is_unlikely))))


def accept(
    findings: str, impression: str, prediction: Prediction, side: str = ""
) -> tuple[str, str]:
    """Put a finding into a reader's Findings and Impression, and take out what it contradicts.

    Only sentences that call something normal or absent are removed or shortened. The rest of the
    text stays as it was typed. `side` is a key of `prediction.sided`, and can be changed by
    accepting the finding again.
    """
    sentence = prediction.sided[side] if side else prediction.sentence
    known_as = prediction.built_in or prediction.finding
    for earlier in (prediction.sentence, *prediction.sided.values()):
        findings = findings.replace(earlier, sentence)
    return (
        _put_in(findings, known_as, sentence),
        _put_in(impression, known_as, prediction.impression),
    )


def denied_by(sentence: str, findings: Collection[str], wording: Wording) -> set[str]:
    """Return all that a normal sentence denies, with `ANYTHING_ELSE` if it goes beyond the list."""
    known, words = lexicon(), words_of(sentence)
    usual = {name: wording.built_in(name) for name in findings}
    denied = {name for name in findings if names(usual[name], sentence)}
    denied.update(wording.denials.get(sentence, ()))
    subjects = set(known.subjects_of(sentence))
    # Words that name something: a known abnormality, or whatever else a site's template holds.
    nouns = set(words) - (known.normal_vocabulary - known.abnormalities)
    unlisted = any(not any(names(name, word) for name in usual.values()) for word in nouns)
    if subjects == {"heart"} and not unlisted:
        denied.update(
            name for name in findings if known.entry(usual[name]).contradicts == ("heart",)
        )
    elif unlisted or not denied or _calls_something_normal(words):
        denied.update(
            name for name in findings if contradicts(usual[name], sentence, wording.denials)
        )
        denied.add(ANYTHING_ELSE)
    kinds = {kind for name in denied for kind in known.entry(wording.built_in(name)).kinds}
    denied.update(name for name in findings if usual[name] in kinds)
    return denied or {ANYTHING_ELSE}


def _calls_something_normal(words: list[str]) -> bool:
    known = lexicon()
    return not (known.normal | (known.overall - {"acute"})).isdisjoint(words)


def _denials(
    wording: Wording,
    findings: list[str],
    denies: Callable[[str], set[str]],
    unlikely: frozenset[str],
    named: frozenset[str],
) -> dict[str, set[str]]:
    """Return as much of the template as may be said, and what each of those sentences denies."""

    def is_unearned(text: str) -> bool:
        is_contradicted = any(
            contradicts(wording.built_in(name), text, wording.denials) for name in named
        )
        return is_contradicted or not denies(text) <= unlikely

    def is_unearned_item(text: str) -> bool:
        return bool(lexicon().subjects_of(text)) and is_unearned(text)

    kept: dict[str, set[str]] = {}
    for sentence in wording.template:
        text = trim(sentence, is_unearned_item) if is_unearned(sentence) else sentence
        if text and not is_unearned(text):
            kept[text] = denies(text)
    # A sentence that had to go may have covered findings that can be denied one by one.
    covered = set().union(*map(denies, wording.template))
    for name in findings:
        if name in covered & unlikely and not any(name in own for own in kept.values()):
            entry = lexicon().entry(wording.built_in(name))
            plain = () if entry.is_incidental else (f"No {entry.phrase}.",)
            fitting = (text for text in (*wording.spares, *plain) if name in denies(text))
            if text := next((text for text in fitting if not is_unearned(text)), None):
                kept[text] = denies(text)
    return kept


def _findings_section(wording: Wording, denials: list[str], stated: Collection[str]) -> str:
    """The whole template keeps the site's order. Anything else is in anatomical order."""
    lines = [
        (position(wording.built_in(name)), wording.statements[name].findings) for name in stated
    ]
    lines += [(lexicon().position(lexicon().subjects_of(text)), text) for text in denials]
    if stated or tuple(denials) != wording.template:
        lines.sort(key=lambda line: line[0])
    return " ".join(dict.fromkeys(text for _, text in lines))


def _prediction(wording: Wording, finding: str) -> Prediction:
    sentence = wording.statements[finding].findings
    sided = with_sides(sentence, lexicon().entry(wording.built_in(finding)))
    conclusion, built_in = wording.conclusions.get(finding, ""), wording.renamed.get(finding, "")
    return Prediction(finding, None, sentence, sided, conclusion, built_in)


def _put_in(text: str, finding: str, sentence: str) -> str:
    """The new sentence goes before the first one that it contradicts, or else at the end."""

    def is_contradicted(part: str) -> bool:
        return contradicts(finding, part, {})

    new = "" if sentence in text else sentence
    for old in split_sentences(text):
        start = text.lower().find(old[:-1].lower())
        if start < 0 or not (is_normal(old) and is_contradicted(old)):
            continue
        rest = trim(old, is_contradicted)
        replacement = " ".join(filter(None, [new, "" if rest == old else rest]))
        after = text[start + len(old) - 1 :].removeprefix(".")
        text = text[:start] + replacement + (after if replacement else after.lstrip(" "))
        new = ""
    return f"{text.strip()} {new}".strip()
