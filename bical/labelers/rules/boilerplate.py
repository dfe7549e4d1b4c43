"""Recognise standing remarks on radiographs in general, which say nothing of this one."""

import re

from bical.labelers.rules.sentences import Sentence
from bical.labelers.rules.vocabulary import Grammar
from bical.labelers.rules.words import END

_LONGEST_REMARK = 60  # words
_CONTRASTS = ("but", "however", "although", "though")

_KIND = r"(?:(?:chest|plain|frontal|conventional|standard|routine|single|radiographic|pa) )*"
_TESTS = r"radiographs|radiography|x ?rays|films|cxrs"
_TEST = r"radiograph|x ?ray|film|cxr"
_RESULT = rf"(?:{_TESTS}|{_TEST}|chest|study|exam\w*|imaging|results?|report|appearances?|findings)"
# "A chest X-ray" and "a normal film" are any such test, while "this film" is the one in hand.
_ANY_TEST = (
    rf"(?:(?:an? |the |this )?(?:normal|negative|clear|unremarkable) (?:\w+ )??{_KIND}{_RESULT}"
    rf"(?: {_RESULT})?|(?:the )?(?:absence|lack) of (?:\w+ ){{0,5}}?\w+"
    rf"|(?:an? )?{_KIND}(?:{_TESTS}|{_TEST})(?: {_RESULT})?)"
)
_NOT = r"(?:(?:does|do|can|may|might|will|should) not|cannot|can['’]t|doesn['’]t|don['’]t)"
_ADVERBS = r"(?:(?:\w+ly|always|alone|often|sometimes|in itself|by itself|be used to) )*"
_FALLS_SHORT = (
    rf"{_NOT} {_ADVERBS}(?:exclude|rule|preclude|eliminate|guarantee|mean|replace|detect)"
    rf"|(?:may|might|will) not {_ADVERBS}(?:show|demonstrate|reveal|identify)"
    rf"|{_NOT} (?:show|demonstrate|reveal|identify|find) (?:all|every)"
    rf"|(?:may |can |might |will )?{_ADVERBS}(?:miss|misses|overlook|underestimate|fail to)"
    rf"|(?:is|are) {_ADVERBS}(?:insensitive|unreliable|(?:not|not very|less) sensitive)"
    r"|(?:is|are) (?:not an?|not|no) (?:substitute|replacement|screening|sensitive|reliable)"
    r"|(?:is|are) (?:of limited|limited in|limited for|poor at|inadequate for|not intended)"
    r"|(?:has|have) (?:\w+ ){1,2}(?:sensitivity|limitations|value|accuracy)"
    r"|(?:may|can) (?:be|appear) (?:\w+ly )?(?:normal|negative)"
)
_IS_MISSED = (
    rf"(?:may|can|might|are) (?:be |go |remain )?{_ADVERBS}"
    r"(?:missed|overlooked|occult|undetected|invisible)"
    rf"|(?:may not|might not|are not always|cannot always) {_ADVERBS}(?:be )?{_ADVERBS}"
    r"(?:seen|visible|detect\w+|apparent|evident|show\w*|demonstrated|visuali[sz]ed)"
    rf"|are not (?:seen|visible|detect\w+) (?:on|by|with) (?:an?|plain) {_KIND}(?:{_TESTS}|{_TEST})"
    r"|(?:cannot be|is not|are not) (?:\w+ly )?(?:excluded|ruled out) (?:by|on|with) "
    r"(?:an?|plain|normal|negative)(?= (?!supine|single))"
)
_PARTICULAR = r"(?:the|this|these|known|large|moderate|mild|there|is|are|and|but|with)\b"
# A word of a general subject, such as "small nodules, effusions and fractures".
_IN_SUBJECT = rf"(?!{_PARTICULAR})[\w%]+ |, (?=(?:\w+ ){{0,3}}(?:,|or|and) )"
_IN_SUBJECT += r"|and (?=\w+ (?:may|can|are) )"
_LEAD_IN = (
    r"(?:\W |(?:but|however|although|though|please|note|nb|that|remember|be aware|caveat"
    r"|it (?:should be|is) (?:noted|remembered|important to \w+)) )*"
)
_REMARK = re.compile(
    rf"{_LEAD_IN}(?:{_ANY_TEST} {_ADVERBS}(?:{_FALLS_SHORT})"
    rf"|(?:{_IN_SUBJECT}){{1,12}}?(?:{_IS_MISSED})"
    r"|disclaimer|smoking (?:is|causes|increases|cessation)"
    r"|(?:in |for )?patients (?:with|who|aged|over|at)"
    r"|(?:ct|computed tomography) is (?:\w+ )?more sensitive"
    rf"|this {_NOT} {_ADVERBS}(?:exclude|rule out) (?:\w+ ){{0,3}}"
    r"(?:cancer|malignancy|covid|embol\w+)"
    r"|should (?:the )?(?:symptoms|cough|concern|clinical)"
    r"|(?:any|incidental) (?:\w+ ){1,2}(?:are|is|will be|should be) (?:managed|followed)"
    r")\b"
)


def without_boilerplate(sentence: Sentence, grammar: Grammar) -> Sentence | None:
    """Cut a remark such as "a normal radiograph does not exclude cancer" off a sentence."""
    words, written = sentence.words, sentence.written
    if len(words) > _LONGEST_REMARK or grammar.in_boilerplate.isdisjoint(words):
        return sentence
    for start in [0, *(n for n, word in enumerate(words) if word in (",", *_CONTRASTS))]:
        # A side, or a "but" that goes on to the image, makes it more than a remark.
        if not grammar.sides.isdisjoint(words[start:]) or "but" in words[start + 2 :]:
            continue
        if _REMARK.match(" ".join(filter(None, written[start:])).lower()):
            kept = Sentence([*words[:start], END], [*written[:start], ""], sentence.gap)
            return kept if start else None
    return sentence
