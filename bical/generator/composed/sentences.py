"""Single sentences: taking them from a report, and making them safe to say of another patient."""

import re
from collections.abc import Callable
from functools import lru_cache

from bical.data.sections import find_sections, one_line
from bical.generator.composed.words import Entry, lexicon, words_of

_END = re.compile(r"(?<=[.!?])\s+|(?<=[a-z]\.)(?=[A-Z])")
_LIST_MARK = re.compile(r"^(?:\d{1,2}[.)]|[-•*])\s*")
# A label such as "Lungs:" that opens a line of a structured report.
_LABEL = re.compile(r"^[A-Za-z /]{1,30}:\s*")
_PLAIN = re.compile(r"(?:[A-Za-z /]{1,30}: )?[A-Za-z][A-Za-z ,-]*\.")
_LOCATION = re.compile(r"\s+(?:in|at|on|within|over|involving)\s+([a-z -]+)\.$", re.IGNORECASE)
_DENIED_LIST = re.compile(
    r"(?P<start>.*\b(?:no|without|free of|negative for) (?:(?:evidence|signs?) of )?)"
    r"(?P<items>.+?)"
    r"(?P<end>(?: (?:is|are))?(?: (?:seen|identified|present|noted|visuali[sz]ed|evident))?\.)",
    re.IGNORECASE,
)
_LIST_SEPARATOR = re.compile(r",? (?:or|and|nor) |, ", re.IGNORECASE)
_UNFINISHED = frozenset(["a", "an", "the", "there", "is", "appears", "of", "in", "with"])
_LONGEST = 200  # characters; a longer sentence is never part of a template


def split_sentences(text: str) -> list[str]:
    """Each sentence on one line, with a capital and a full stop, and without its list number."""
    bodies = (_LIST_MARK.sub("", part).strip(" .") for part in _END.split(one_line(text)))
    return [as_sentence(body) for body in bodies if any(map(str.isalpha, body))]


@lru_cache(maxsize=1 << 14)
def report_sentences(report: str) -> tuple[str, ...]:
    """The distinct sentences of the findings and impression, or of a report without headings."""
    sections = list(filter(None, find_sections(report, keep_unheaded=True))) or [report]
    found = (sentence for section in sections for sentence in split_sentences(section))
    return tuple(dict.fromkeys(sentence for sentence in found if len(sentence) <= _LONGEST))


def as_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


@lru_cache(maxsize=1 << 16)
def is_normal(sentence: str) -> bool:
    """Whether a sentence only calls things normal or absent, in words that are all listed."""
    known, words = lexicon(), words_of(sentence)
    if not _PLAIN.fullmatch(sentence) or not known.normal_vocabulary.issuperset(words):
        return False
    denial = next((place for place, word in enumerate(words) if word in known.denial), len(words))
    says_normal = denial < len(words) or not known.normal.isdisjoint(words)
    asserted = known.abnormalities.intersection(words[:denial])
    return says_normal and not asserted and bool(known.subjects_of(sentence))


@lru_cache(maxsize=1 << 16)
def without_details(sentence: str) -> str | None:
    """The sentence without its side, size, count, place or comparison. None if it is not plain."""
    known = lexicon()
    sentence = _LABEL.sub("", sentence)
    if not _PLAIN.fullmatch(sentence):
        return None
    if location := _LOCATION.search(sentence):
        where = set(words_of(location[1]))
        if where & known.places and where <= known.places | {"the", "lung", "lungs", "and"}:
            sentence = sentence[: location.start()]
    kept = [word for word in words_of(sentence) if word not in known.unpredicted]
    text = re.sub(r"\ban? (?=(\w))", lambda match: f"{_article(match[1])} ", " ".join(kept))
    return as_sentence(text) if kept else None


@lru_cache(maxsize=1 << 16)
def states_only(sentence: str, entry: Entry) -> bool:
    """Whether a sentence names this finding and says nothing more."""
    known, words = lexicon(), words_of(sentence)
    content = [word for word in words if word not in known.grammar]
    if entry.terms.isdisjoint(content) or not set(content) <= entry.terms | entry.companions:
        return False
    # Taking the details out can leave "Opacity.", "There is pneumothorax." or "Effusion is."
    bare = len(content) == 1 and " " in entry.phrase
    needs_article = "is" in words and content[-1] in known.countable
    has_article = not {"a", "an"}.isdisjoint(words)
    return (
        not bare
        and needs_article == has_article
        and words[-1] not in _UNFINISHED
        and "are" not in words
        and len(set(content)) == len(content)
    )


def there_is(phrase: str) -> str:
    """The plainest sentence that states a finding."""
    if phrase.split()[-1] in lexicon().countable:
        return f"There is {_article(phrase)} {phrase}."
    plural = phrase.endswith("s") and not phrase.endswith(("is", "ss", "us"))
    return f"There {'are' if plural else 'is'} {phrase}."


def with_sides(sentence: str, entry: Entry) -> dict[str, str]:
    """Return a finding's sentence for the left, the right and both. It is empty if it has none."""
    if not entry.has_sides:
        return {}
    # The side goes before the finding's noun and the adjectives that belong to it.
    attached = lexicon().descriptive | {"lung", "airspace", "support", "surgical"}
    adjectives = entry.companions & attached
    start = "|".join(sorted(map(re.escape, entry.terms | adjectives - {"in", "with", "findings"})))
    found = re.search(rf"\b(an? )?\b(?!appearance)(?=(?:{start})s?\b)", sentence, re.IGNORECASE)
    places = {"left": "on the left", "right": "on the right", "bilateral": "on both sides"}
    sided = {side: f"{sentence.removesuffix('.')} {place}." for side, place in places.items()}
    if found:
        before, after = sentence[: found.start()], sentence[found.end() :]
        # "A bilateral effusion" is not said, so with an article the side stays at the end.
        for side in ("left", "right") if found[1] else places:
            text = f"{before}{'a ' if found[1] else ''}{side} {after[0].lower()}{after[1:]}"
            sided[side] = as_sentence(text.removesuffix("."))
    return sided


def _article(noun: str) -> str:
    return "an" if noun[0] in "aeiou" else "a"


def trim(sentence: str, unwanted: Callable[[str], bool]) -> str | None:
    """Take items out of a list such as "No effusion, edema or pneumothorax".

    `unwanted` is asked about each item, and about the words before the list. The result is None if
    the sentence is no such list, or if nothing of it is left.
    """
    start, items, end = _as_list(sentence)
    if not items or unwanted(start):
        return None
    kept = [item for item in items if not unwanted(item)]
    if not kept:
        return None
    listed = " or ".join(filter(None, [", ".join(kept[:-1]), kept[-1]]))
    if kept != items and re.search(r"\b(is|are)\b", start + end):
        # The verb agreed with an item that may be gone.
        label = _LABEL.match(start)
        return f"{label[0] if label else ''}No {listed}."
    return f"{start}{listed}{end}"


@lru_cache(maxsize=1 << 14)
def _as_list(sentence: str) -> tuple[str, list[str], str]:
    """Split a list of denials into its start, items and end. Any other sentence has no items."""
    if parts := _DENIED_LIST.fullmatch(sentence):
        items = _LIST_SEPARATOR.split(parts["items"])
        # In "no pleural or pericardial effusion", the first item does not stand alone.
        if all(lexicon().abnormalities.intersection(words_of(item)) for item in items):
            return parts["start"], items, parts["end"]
    return "", [], ""


def cautious(impression: str) -> str:
    """A normal impression that claims less: "No definite acute disease" for "No acute disease"."""
    denial = re.fullmatch(r"No (?:evidence of |definite )?((?:acute|active) [^.]+\.)", impression)
    return f"No definite {denial[1]}" if denial else lexicon().fallback_cautious_impression
