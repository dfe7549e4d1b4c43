"""Learning a site's wording from its bought reports."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import pandas as pd

from bical.data.findings import NO_FINDING, RENAMED
from bical.data.sections import find_sections
from bical.generator.composed.composer import compose, fill, names
from bical.generator.composed.decisions import names_where
from bical.generator.composed.sentences import (
    as_sentence,
    cautious,
    is_normal,
    report_sentences,
    states_only,
    there_is,
    trim,
    without_details,
)
from bical.generator.composed.wording import SiteWording, Statement, Wording
from bical.generator.composed.words import OVERALL, lexicon, spelt_as, words_of

Label = Callable[[Sequence[str]], pd.DataFrame]

_MOST_REPORTS = 5000
_MOST_NORMAL_SENTENCES = 150
_MOST_CANDIDATES = 6
# A subject joins the template if this share of the reports call it normal. With the first share, it
# joins only if there is room.
_COMMON_SHARE, _USUAL_SHARE = 0.15, 0.35
_SAYS_NOTHING = "Frontal view."
_GAP = "\0"


def learn_wording(
    reports: Sequence[str],
    labels: pd.DataFrame,
    assessed: Sequence[str],
    label: Label,
    site: SiteWording,
    headings: bool | None,
) -> Wording:
    """`labels` has a row a report. A draft denies only the `assessed` findings."""
    step = -(-len(reports) // _MOST_REPORTS)
    sentences = [report_sentences(report) for report in reports]
    if headings is None:
        sample = reports[::step]
        headings = 2 * sum(map(_has_headings, sample)) > len(sample)
    unassessed = [name for name in labels.columns if name not in (*assessed, NO_FINDING)]
    renamed = dict(labels.attrs.get(RENAMED, {}))
    undenied = [renamed.get(name, name) for name in unassessed]
    wording = _normal_wording(sentences[::step], undenied, label, site)
    wording = replace(wording, headings=headings, renamed=renamed)

    spelt = spelt_as(site.statements, labels.columns, "composed.template")
    given = dict(zip(spelt, site.statements.values(), strict=True))
    seen = [name for name in unassessed if (labels[name] == 1).any()]
    positives = {
        name: [sentences[row] for row in (labels[name].to_numpy() == 1).nonzero()[0]]
        for name in [*assessed, *seen]
    }
    statements = _statements(positives, given, wording, label)
    conclusions = {
        name: texts["impression"]
        for name, texts in given.items()
        if name in statements and "impression" in texts
    }
    return replace(wording, statements=statements, conclusions=conclusions)


def misread(wording: Wording, label: Label) -> list[str]:
    """Return the findings that the labeler does not find, alone, in a report that states them."""
    findings = list(wording.statements)
    read = label([compose(wording, [finding]).text for finding in findings])
    if read.isna().all(axis=None):  # The labels were given, and no labeler reads text.
        return []
    found = (read.drop(columns=NO_FINDING, errors="ignore") == 1).to_numpy()
    columns = read.columns.drop(NO_FINDING, errors="ignore")

    def is_misread(name: str, others: list[str]) -> bool:
        # Scarring is rightly also read as a lung opacity.
        kinds = [
            lexicon().entry(wording.built_in(other)).kinds for other in others if other != name
        ]
        return name not in others or any(wording.built_in(name) not in own for own in kinds)

    rows = zip(findings, found, strict=True)
    return [name for name, row in rows if is_misread(name, list(columns[row]))]


@lru_cache(maxsize=1 << 14)
def _has_headings(report: str) -> bool:
    return any(find_sections(report))


def _normal_wording(
    reports: list[tuple[str, ...]], unassessed: list[str], label: Label, site: SiteWording
) -> Wording:
    known = lexicon()
    usable = [[sentence for sentence in report if is_normal(sentence)] for report in reports]
    ranked = _without_denials_of(unassessed, _most_typical(usable))
    fallback = _without_denials_of(unassessed, list(known.fallback_normal))
    ranked, denials = _check_normal([*ranked, *fallback], site.template, label)

    overall = [text for text in ranked if known.subjects_of(text) == (OVERALL,)]
    spares = [text for text in ranked if OVERALL not in known.subjects_of(text)]
    impression = site.impression or next(iter(overall), known.fallback_impression)
    mean_length = sum(len(" ".join(report).split()) for report in reports) / len(reports)
    chosen = _template(usable, spares, room=mean_length - len(impression.split())) or fallback
    learnt = sorted(chosen, key=lambda text: known.position(known.subjects_of(text)))
    template = site.template or tuple(learnt)

    # Of the spares on the same subjects, only the best can ever be chosen.
    best = {known.subjects_of(text): text for text in reversed(spares)}
    kept = tuple(text for text in spares if text in best.values())
    return Wording(
        template=template,
        impression=impression,
        cautious_impression=site.cautious_impression or cautious(impression),
        statements={},
        spares=kept,
        denials={text: denials[text] for text in (*template, *kept) if denials.get(text)},
    )


def _template(reports: list[list[str]], candidates: list[str], room: float) -> list[str]:
    """A sentence on each common subject. Beyond `room` words, the least common are left out."""
    subjects_of = lexicon().subjects_of
    mentions = Counter(
        subject for report in reports for subject in set().union(*map(subjects_of, report))
    )

    def share(sentence: str) -> float:
        return max(mentions[subject] for subject in subjects_of(sentence)) / len(reports)

    common = [name for name, count in mentions.items() if count >= _COMMON_SHARE * len(reports)]
    chosen = sorted(fill(common, candidates), key=share, reverse=True)
    while chosen and share(chosen[-1]) < _USUAL_SHARE and len(" ".join(chosen).split()) > room:
        chosen.pop()
    return chosen


def _most_typical(reports: list[list[str]]) -> list[str]:
    """The common sentences, ordered by how many reports share their phrases."""
    counts = Counter(sentence for report in reports for sentence in report)
    shared = Counter(chain.from_iterable(set().union(*map(_phrases, own)) for own in reports))

    def typicality(sentence: str) -> float:
        return sum(shared[phrase] for phrase in _phrases(sentence)) / len(words_of(sentence)) ** 0.5

    common = [sentence for sentence, _ in counts.most_common(_MOST_NORMAL_SENTENCES)]
    return sorted(common, key=lambda sentence: (counts[sentence] < 2, -typicality(sentence)))


@lru_cache(maxsize=1 << 14)
def _phrases(sentence: str) -> set[tuple[str, ...]]:
    """Every run of two to four words."""
    words = [*words_of(sentence), "."]
    return {tuple(words[at : at + n]) for n in (2, 3, 4) for at in range(len(words) - n + 1)}


def _without_denials_of(findings: list[str], sentences: list[str]) -> list[str]:
    """A draft does not deny what the model cannot assess."""

    def unwanted(text: str) -> bool:
        return any(names(finding, text) for finding in findings)

    trimmed = (trim(text, unwanted) if unwanted(text) else text for text in sentences)
    return list(dict.fromkeys(filter(None, trimmed)))


def _check_normal(
    sentences: list[str], template: Sequence[str], label: Label
) -> tuple[list[str], dict[str, list[str]]]:
    """Keep the sentences in which the labeler finds nothing, and note what each text denies."""
    texts = list(dict.fromkeys([_SAYS_NOTHING, *sentences, *template]))
    read = label(texts).drop(columns=NO_FINDING, errors="ignore").set_axis(texts)
    # A classifier may give a label to any text at all, and that says nothing about the sentence.
    read = read.mask(read == read.loc[_SAYS_NOTHING])
    abnormal = read.isin([1, -1]).any(axis="columns").to_dict()
    denials = dict(zip(texts, map(list, names_where(read.columns, read == 0)), strict=True))
    return [text for text in dict.fromkeys(sentences) if not abnormal[text]], denials


def _statements(
    positives: Mapping[str, list[tuple[str, ...]]],
    given: Mapping[str, Mapping[str, str]],
    normal: Wording,
    label: Label,
) -> dict[str, Statement]:
    """For each section, take a finding's commonest sentence that the labeler reads back."""
    full, short = {}, {}
    for name, reports in positives.items():
        full[name], short[name] = _candidates(normal.built_in(name), reports)

    def choose(section: str, candidates: dict[str, list[str]], wanted: int) -> dict[str, str]:
        best = _read_back(candidates, wanted, normal, label)
        return {name: given.get(name, {}).get(section) or text for name, text in best.items()}

    findings = choose("findings", {name: full[name] + short[name] for name in full}, 1)
    impressions, hedges = choose("impression", short, 1), {}
    for name, impression in impressions.items():
        noun = short[name][-1] if "impression" in given.get(name, {}) else impression
        hedges[name] = [f"Possible {noun.lower()}", f"{noun[:-1]} cannot be excluded."]
    hedged = choose("hedged", hedges, -1)
    return {name: Statement(findings[name], impressions[name], hedged[name]) for name in positives}


def _candidates(finding: str, reports: list[tuple[str, ...]]) -> tuple[list[str], list[str]]:
    """Return whole sentences and short ones that state the finding. The plainest come last."""
    known = lexicon()
    entry = known.entry(finding)
    counts = Counter(
        plain
        for report in reports
        for plain in dict.fromkeys(filter(None, map(without_details, report)))
        if states_only(plain, entry)
    )
    ranked = [sentence for sentence, _ in counts.most_common()]
    full = [text for text in ranked if "is" in words_of(text)][:_MOST_CANDIDATES]
    short = [text for text in ranked if known.grammar.isdisjoint(words_of(text))][:_MOST_CANDIDATES]
    return [*full, entry.sentence or there_is(entry.phrase)], [*short, as_sentence(entry.phrase)]


def _read_back(
    candidates: Mapping[str, list[str]], wanted: int, normal: Wording, label: Label
) -> dict[str, str]:
    """For each finding, the first sentence that gives the wanted label and no other finding."""
    pairs = [(name, text) for name, texts in candidates.items() for text in texts]
    blank = replace(normal, statements=dict.fromkeys(candidates, Statement(_GAP, _GAP, _GAP)))
    with_a_gap = {name: compose(blank, [name]).text for name in candidates}
    drafts = [with_a_gap[name].replace(_GAP, text) for name, text in pairs]
    table = label(drafts).drop(columns=NO_FINDING, errors="ignore")
    merits, columns = {}, table.columns.to_numpy(object)
    for (name, text), read in zip(pairs, table.to_numpy(), strict=True):
        is_own = columns == name
        is_right, is_alone = read[is_own][0] == wanted, not (abs(read[~is_own]) == 1).any()
        merits[name, text] = (is_right, is_right and is_alone)
    return {
        name: max(texts, key=lambda text: merits[name, text]) for name, texts in candidates.items()
    }
