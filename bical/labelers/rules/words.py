"""Split text into words and marks, and give each word one spelling."""

import re
from functools import lru_cache

END = "."
"""The last word of every sentence."""

# Marks that `cleaning` writes for the many ways of typing each one.
BULLET, DASH, QUERY, MINUS, PLUS, UNTICKED, TICKED = "•–¿⊖⊕☐☑"

# Each alternative reads a character once, so splitting is linear in the text's length.
TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+(?:['’][tT]\b)?|[.!?;:,/•–¿⊖⊕☐☑±<>%↑#]")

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
