"""Tell English reports from other texts, whose labels would be wrong without any sign of it."""

import re
from collections.abc import Callable

_OPENING = 1000  # characters of a text that decide its language
# English, though they hold a word of the lists below.
_EXCEPTIONS = re.compile(
    r"\b(?:ET|LA|LE|Y|OG|EJ|IM|DOS)\b|[-+]ve\b|\bet al\b|\bde novo\b|\ben face\b"
)
_WORD = re.compile(r"[^\W\d_]+")

# Reports are too short and too full of Latin for general language detectors. These lists hold the
# commonest words of chest reports that belong to English alone, and that do not belong to it.
_ENGLISH = """
    the and of is are was were with without there this that not or to for from at by on has have
    left right lung lungs heart chest clear seen size within limits upper lower lobe small mild
    effusion effusions unchanged evidence acute disease findings edema opacity tube change
"""
_OTHER_LANGUAGES = {
    "German": "kein keine keinen keiner ohne und der das dem nicht mit bei nach ist sind im zum "
    "rechts links beidseits lunge herz erguss pleuraerguss nachweis befund zwei ebenen frei",
    "French": "pas de du des les le la et est sans avec une aux dans pour droit droite gauche "
    "poumon poumons pulmonaire thoracique coeur cardiaque foyer normale",
    "Spanish": "sin el los las del y con una que por se derecho derecha izquierdo izquierda "
    "derrame hallazgos pulmonar pulmonares silueta neumotorax cardiomegalia senos",
    "Portuguese": "sem com da dos das em ou uma direito direita esquerdo esquerda seios livres",
    "Italian": "di della delle nei nella senza destra destro sinistra sinistro versamento "
    "pleurico polmonare polmonari cuore assenza lesioni limiti norma",
    "Dutch": "geen het een en van zonder niet longen longvelden hart normaal afwijkingen",
    "Nordic": "ingen inga inget ikke och og uden utan uten ej lungor lunger hjerte",
    "Polish and Czech": "bez nie oraz jest zmian pola serce prawej lewej srdce",
    "Turkish": "ve bir ile yok izlenmedi saptanmadi kalp iki normaldir",
    "Finnish and Hungarian": "ei ja eika keuhkot nincs nem",
    "Romanian": "fara nu cu si",
    "Croatian and Serbian": "nema znakova pluca uredan",
    "Indonesian": "tidak tak dan tampak paru jantung kanan kiri dalam batas",
}
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_OTHER_WORDS = frozenset(" ".join(_OTHER_LANGUAGES.values()).split())


def looks_foreign(text: str, knows: Callable[[str], bool] = lambda word: False) -> bool:
    """Whether a text has more signs of another language than of English.

    A word that the labeler `knows`, as from a site's own vocabulary, is no such sign.
    """
    words = _WORD.findall(_EXCEPTIONS.sub(" ", text[:_OPENING]).lower())
    foreign = sum(not knows(word) for word in words if word in _OTHER_WORDS or not word.isascii())
    english = sum(word in _ENGLISH_WORDS for word in words)
    # One such word in a longer text may be a name.
    return foreign > english and (foreign > 1 or len(words) <= 4)


def is_readable(text: str, knows: Callable[[str], bool]) -> bool:
    """Whether a text is English, or else mostly made of words that the labeler `knows`."""
    words = _WORD.findall(text[:_OPENING].lower())
    is_file_name = len(text.split()) == 1 and re.search(r"\w_\w|\.\w{3}$|[^\W\d]\d+$", text)
    if not words or is_file_name or looks_foreign(text, knows):
        return False
    return not _ENGLISH_WORDS.isdisjoint(words) or 4 * sum(map(knows, words)) >= len(words)
