"""Tell English reports from other texts, whose labels would be wrong without any sign of it."""

import re
from collections.abc import Callable
from functools import lru_cache

_OPENING = 1000  # characters of a text that decide its language
# English, though they hold a word of the lists below.
_EXCEPTIONS = re.compile(
    r"\b(?:ET|LA|LE|Y|OG|EJ|IM|DOS)\b|[-+]ve\b|\bet al\b|\bde novo\b|\ben face\b|[µμ]"
)
_WORD = re.compile(r"[^\W\d_]+")

# Reports are too short and too full of Latin for general language detectors. These lists hold the
# commonest words of chest reports that belong to English alone, and that do not belong to it.
_ENGLISH = """
    the and of is are was were with without there this that not or to for from at by on has have
    left right lung lungs heart chest clear seen size within limits upper lower lobe small mild
    effusion effusions unchanged evidence acute disease opacity tube change
"""
_OTHER_LANGUAGES = {
    "German": "kein keine keinen keiner ohne und der das dem nicht mit bei nach ist sind im zum "
    "rechts links beidseits lunge herz erguss pleuraerguss nachweis befund zwei ebenen frei "
    "lungen beider beide ein eine kleiner grosser ausgeschlossen ausschluss normalbefund",
    "French": "pas de du des les le la et est sans avec une aux dans pour droit droite gauche "
    "poumon poumons pulmonaire thoracique coeur cardiaque foyer normale",
    "Spanish": "sin el los las del y con una que por se derecho derecha izquierdo izquierda "
    "derrame hallazgos pulmonar pulmonares silueta neumotorax cardiomegalia senos",
    "Portuguese": "sem com da dos das em ou uma direito direita esquerdo esquerda seios livres",
    "Italian": "di della delle nei nella senza destra destro sinistra sinistro versamento "
    "pleurico polmonare polmonari cuore assenza lesioni limiti norma segni pneumotorace nessun",
    "Dutch": "geen het een en van zonder niet longen longvelden hart normaal afwijkingen",
    "Nordic": "ingen inga inget ikke och og uden utan uten ej lungor lunger hjerte",
    "Polish and Czech": "bez nie oraz jest zmian pola serce prawej lewej srdce",
    "Turkish": "ve bir ile yok izlenmedi saptanmadi kalp iki normaldir",
    "Finnish and Hungarian": "ei ja eika keuhkot nincs nem",
    "Romanian": "fara nu cu si",
    "Croatian and Serbian": "nema znakova pluca uredan",
    "Indonesian": "tidak tak dan tampak paru jantung kanan kiri dalam batas pulmo membesar",
}
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_OTHER_WORDS = frozenset(" ".join(_OTHER_LANGUAGES.values()).split())

_ENGLISH_ENDING = re.compile(r"[a-z]{3,}(?:ed|omy|ary|ery|ity|osis)")
_GERMAN_PART = re.compile(r"regelrecht|mantel|zeichen|befund|schatt|[a-z]{4}ung(?:en)?$|keit$")


@lru_cache(1 << 14)
def _is_english(word: str) -> bool:
    return word in _ENGLISH_WORDS or bool(_ENGLISH_ENDING.fullmatch(word))


@lru_cache(1 << 14)
def _is_foreign(word: str) -> bool:
    return word in _OTHER_WORDS or not word.isascii() or bool(_GERMAN_PART.search(word))


def looks_foreign(text: str, knows: Callable[[str], bool] = lambda word: False) -> bool:
    """Whether a text has more signs of another language than of English.

    A word that the labeler `knows`, as from a site's own vocabulary, is no such sign.
    """
    words = _WORD.findall(_EXCEPTIONS.sub(" ", text[:_OPENING]).lower())
    foreign = sum(not knows(word) for word in words if _is_foreign(word))
    english = sum(map(_is_english, words))
    # One such word in a longer text may be a name.
    return foreign > english and (foreign > 1 or len(words) <= 4)


def is_readable(text: str, knows: Callable[[str], bool], recognises: Callable[[str], bool]) -> bool:
    """Whether a text is English, or has enough words that the labeler `recognises` if misspelt."""
    words = _WORD.findall(text[:_OPENING].lower())
    is_file_name = len(text.split()) == 1 and re.search(r"\w_\w|\.\w{3}$|[^\W\d]\d+$", text)
    if not words or is_file_name or looks_foreign(text, knows):
        return False
    return any(map(_is_english, words)) or 4 * sum(map(recognises, words)) >= len(words)
