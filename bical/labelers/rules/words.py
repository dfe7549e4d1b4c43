"""Split text into words and marks, and give each word one spelling, even if it is mistyped."""

import re
from collections.abc import Mapping, Set
from functools import lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

END = "."
"""The last word of every sentence."""

# Marks that `cleaning` writes for the many ways of typing each one.
BULLET, DASH, QUERY, MINUS, PLUS, UNTICKED, TICKED = "•–¿⊖⊕☐☑"
SEPARATORS, SIGNS = {":", DASH}, {MINUS, PLUS, TICKED, UNTICKED}

# Each alternative reads a character once, so splitting is linear in the text's length.
TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+(?:['’][tT]\b)?|[.!?;:,/•–¿⊖⊕☐☑±<>%↑#]")
_DOUBLED = re.compile(r"(.)(?=\1)")
_LONGEST_WORD = 20
_LONG_WORD = 9  # letters; a word this long may have two slips, and a shorter one only one

Words = tuple[str, ...]


@lru_cache(maxsize=1 << 16)
def plain(word: str) -> str:
    """Return one spelling for a word's cases, its plural, and its British and American forms."""
    word = word.lower().replace("œ", "oe").replace("’", "'")
    if len(word) > 4 and word.endswith("ies"):
        word = word[:-3] + "y"
    elif len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "is", "us")):
        word = word[:-1]
    if len(word) > 4:
        word = word.replace("oe", "e").replace("ae", "e").replace("our", "or").replace("z", "s")
    return word


def phrase_words(phrase: str) -> Words:
    return tuple(plain(token) for token in TOKEN.findall(phrase))


def is_adverb(word: str) -> bool:
    if word.endswith("ly"):
        return not word.endswith(("galy", "maly"))  # cardiomegaly, anomaly
    return word in ("now", "still", "even", "quite", "altogether", "today")


class Speller:
    """Only words that are not `known` are corrected, and only to one of `targets`."""

    def __init__(
        self, known: Set[str], targets: Set[str], abbreviations: Mapping[str, str]
    ) -> None:
        self.is_known = known.__contains__
        self._beginnings = {word[:cut] for word in known for cut in range(3, len(word) - 1)} - known
        self.is_abbreviation = lru_cache(maxsize=1 << 16)(self._is_abbreviation)
        self._targets = {_DOUBLED.sub("", word): word for word in sorted(targets)}
        self._choices = list(self._targets)
        self._whole = tuple(targets)
        self._abbreviations = abbreviations
        self._halves = {
            (word[:cut], word[cut:])
            for target in targets
            for word in (target, f"{target}s")
            for cut in range(2, len(word) - 1)
        }
        # Of each pair, the half that is less likely to stand in a report as a word of its own.
        self._rare_halves = {
            max(pair, key=lambda half: -len(half) if half in known else len(half))
            for pair in self._halves
        }
        self._spell = lru_cache(maxsize=1 << 16)(self._mark_and_correct)

    def split(self, line: str) -> tuple[list[str], list[str]]:
        """Return the line's words as the vocabulary spells them, and as the line does."""
        written = TOKEN.findall(line)
        words = list(map(self._spell, written))
        if " " not in "".join(words):
            return words, written
        pairs = [
            (part, "" if number else token)
            for token in self._join_halves(written)
            for number, part in enumerate(self._spell(token).split())
        ]
        return [word for word, _ in pairs], [token for _, token in pairs]

    def recognises(self, token: str) -> bool:
        """Whether a token is known once it has been corrected or spelt out."""
        return all(map(self.is_known, self._spell(token).split()))

    def _is_abbreviation(self, token: str) -> bool:
        """Whether a token is a listed abbreviation, an initial, or the start of a known word."""
        word = plain(token)
        if word in self._abbreviations or (len(word) == 1 and word.isalpha()):
            return True
        return self._spell(token).strip() in self._beginnings

    def _mark_and_correct(self, token: str) -> str:
        """A space in the result shows that the token may be two words, or half of one."""
        word = self._correct(token)
        return f"{word} " if token.lower() in self._rare_halves else word

    def _join_halves(self, tokens: list[str]) -> list[str]:
        """Mend "pneumo thorax"."""
        joined = tokens[:1]
        for token in tokens[1:]:
            if (joined[-1].lower(), token.lower()) in self._halves:
                joined[-1] += token
            else:
                joined.append(token)
        return joined

    def _correct(self, token: str) -> str:
        word = plain(token)
        if self.is_known(word):
            return word
        if word in self._abbreviations:
            return self._abbreviations[word]
        if len(word) < 4 or not word.isalpha():
            return word
        if word.startswith(self._whole) or word.endswith(self._whole):
            for cut in range(2, min(len(word) - 1, _LONGEST_WORD)):
                first, second = word[:cut], word[cut:]
                has_target = first in self._whole or second in self._whole
                if has_target and self.is_known(first) and self.is_known(second):
                    return f"{first} {second}"
        single = _DOUBLED.sub("", word)
        if close := process.extractOne(single, self._choices, scorer=OSA.distance, score_cutoff=2):
            target, slips = self._targets[close[0]], close[1]
            if slips < 2 or (len(target) >= _LONG_WORD and word[0] == target[0]):
                return target
        return word
