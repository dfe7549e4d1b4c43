"""A report as sentences of plain words, without the sections that describe no image."""

import re
import unicodedata
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

END = "."

# Each alternative reads a character once, so splitting is linear in the report's length.
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+(?:['’]t\b)?|\n\s*|[.!?;:,/•]", re.IGNORECASE)
_ABBREVIATIONS = frozenset(["vs", "dr", "approx", "fig", "e", "g", "i", "cf", "rt", "lt"])
# A line that ends in one of these was wrapped, even if the next one starts with a capital.
_UNFINISHED = frozenset(
    ["a", "an", "and", "for", "left", "no", "of", "or", "right", "the", "with", "without", ",", ":"]
)
_LONGEST_HEADING = 4


class Sentence(NamedTuple):
    words: list[str]
    """As `plain` spells them. The last is `END`."""
    written: list[str]
    """The same words as the report spells them."""


@lru_cache(maxsize=1 << 16)
def plain(word: str) -> str:
    """One spelling for a word's cases, its plural, and its British and American forms."""
    word = word.lower().replace("œ", "oe").replace("’", "'")
    if len(word) > 4 and word.endswith("ies"):
        word = word[:-3] + "y"
    elif len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "is", "us")):
        word = word[:-1]
    if len(word) > 4:
        word = word.replace("oe", "e").replace("ae", "e").replace("our", "or").replace("z", "s")
    return word


def phrase_words(phrase: str) -> tuple[str, ...]:
    return tuple(plain(token) for token in _TOKEN.findall(phrase))


def read_sentences(
    text: str, skipped: Container[tuple[str, ...]], read: Container[tuple[str, ...]]
) -> list[Sentence]:
    """The sentences of `text`, but for those under a heading in `skipped`.

    Such a section runs to the next heading in `read` or blank line. With neither to come, nothing
    shows where the findings start, so only the heading's own sentence is left out.
    """
    kept: list[Sentence] = []
    doubtful: list[Sentence] | None = None
    for sentence, ends_paragraph in _split(text, skipped, read):
        heading = _heading(sentence.words)
        if heading in skipped:
            doubtful = []
        elif heading in read or doubtful is None:
            doubtful = None
            kept.append(sentence)
        else:
            doubtful.append(sentence)
        if ends_paragraph and len(sentence.words) > len(heading) + 2:
            doubtful = None
    return kept + (doubtful or [])


def _heading(words: list[str]) -> tuple[str, ...]:
    start = words[: _LONGEST_HEADING + 1]
    return tuple(start[: start.index(":")]) if ":" in start else ()


def _split(
    text: str, skipped: Container[tuple[str, ...]], read: Container[tuple[str, ...]]
) -> Iterator[tuple[Sentence, bool]]:
    """Each sentence, and whether a blank line follows it."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).strip())
    words: list[str] = []
    written: list[str] = []
    for index, token in enumerate(tokens):
        if token.isalnum():
            words.append(plain(token))
            written.append(token)
            continue
        if token[0] == "\n":
            ends = bool(words) and _line_ends_sentence(words[-1], tokens[index : index + 5])
        elif token in ".!;•":
            if token == "." and words and words[-1] in _ABBREVIATIONS:
                continue
            ends = True
        else:
            # A heading starts a sentence even if no full stop ended the last one.
            if token == ":" and (size := _heading_size(words, skipped, read)) < len(words):
                yield Sentence([*words[:-size], END], [*written[:-size], ""]), False
                words, written = words[-size:], written[-size:]
            words.append(plain(token))
            written.append(token)
            # Before a word, as in "?pneumonia", a question mark is a hedge and ends nothing.
            ends = (
                token == "?" and len(words) > 1 and "".join(tokens[index + 1 : index + 2]).istitle()
            )
        if ends and words:
            blank_line = "".join(tokens[index : index + 2]).count("\n") > 1
            yield Sentence([*words, END], [*written, ""]), blank_line
            words, written = [], []
    if words:
        yield Sentence([*words, END], [*written, ""]), False


def _line_ends_sentence(last_word: str, tokens: list[str]) -> bool:
    """`tokens` starts at a line break, which hard-wrapped reports have in mid-sentence."""
    if next((token for token in tokens[1:] if not token.isalpha() and token != "/"), "") == ":":
        return True  # the next line has a heading
    if last_word in _UNFINISHED:
        return False
    return tokens[0].count("\n") > 1 or "".join(tokens[1:2]).istitle()


def _heading_size(
    words: list[str], skipped: Container[tuple[str, ...]], read: Container[tuple[str, ...]]
) -> int:
    """How many of the last words are a known heading; all of them if none are."""
    for size in range(min(_LONGEST_HEADING, len(words)), 0, -1):
        if (heading := tuple(words[-size:])) in skipped or heading in read:
            joined = words[-size - 1 : -size] in (["and"], ["/"])  # "Heart and mediastinum:"
            return len(words) if joined else size
    return len(words)
