"""Choose the sentences that describe the image, from the sections that `split_report` finds.

Only the words can tell where a history gives way to findings that have no heading of their own,
and which sentences are only a title, or a standing remark on radiographs in general.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bical.data.sections import split_report
from bical.labelers.rules.other_side import with_other_sides
from bical.labelers.rules.sentences import Gap, Sentence, split_passages, split_sentences
from bical.labelers.rules.vocabulary import Grammar, Vocabulary, kinds_of
from bical.labelers.rules.words import DASH, END, SEPARATORS

_DESCRIBING = {"assertion", "weak_assertion", "location"}
_LONGEST_LABEL = 8  # words before a colon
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


class Report(NamedTuple):
    """The sentences that describe the image."""

    body: list[Sentence]
    addenda: list[Sentence]


def read_report(
    report: str, vocabulary: Vocabulary, split_line: Callable[[str], list[Sentence]]
) -> Report:
    """`split_line` is `split_sentences` with a cache, for passages that have no line break."""
    width = max(len(line.strip()) for line in report.split("\n"))

    def split(text: str, is_history: bool = False) -> list[Sentence]:
        if "\n" in text:
            return split_sentences(text, vocabulary, width, is_history)
        return [one for passage in split_passages(text, vocabulary) for one in split_line(passage)]

    def describes(text: str) -> bool:
        return _says_anything(split(text), vocabulary)

    parts, found = split_report(report, False, vocabulary.headings, describes), Report([], [])
    kinds = [part.kind.replace("report", "findings") for part in parts]
    last_findings = max((n for n, kind in enumerate(kinds) if kind == "findings"), default=-1)
    for number, (kind, _, text, heading, status) in enumerate(parts):
        following = kinds[number + 1 : number + 2]
        if status == "preliminary" or (kind == "history" and number < last_findings):
            continue
        if kind == "history":
            sure = last_findings >= 0 or following in (["unheaded"], ["other"], ["view"])
            is_inline = bool(text.partition("\n")[0].strip())
            kept = _after_history(split(text, True), vocabulary, sure, is_inline)
        else:  # A heading can be a sentence's subject, as in "CHEST: normal".
            kept = split(f"{heading}:{text}" if heading else text)
        if not number and not heading and last_findings > 0:
            kept = [one for one in kept if not _is_preamble(one.words, vocabulary)]
        elif kind == "addendum" and not following and not _says_anything(found.body, vocabulary):
            # An addendum above a report that has no headings ends with its paragraph.
            end = _end_of_block(kept, Gap.LINE)
            found.addenda.extend(kept[:end])
            kept, status = kept[end:], ""
        (found.addenda if status else found.body).extend(_without_titles(kept, vocabulary))
    stated = (filter(None, (_without_remark(s, vocabulary.grammar) for s in one)) for one in found)
    return Report(*(list(with_other_sides(sentences, vocabulary)) for sentences in stated))


def _is_preamble(words: list[str], vocabulary: Vocabulary) -> bool:
    """Whether a sentence above the findings is a history, or has a heading that we do not know."""
    if ":" not in words[:_LONGEST_LABEL]:
        return not vocabulary.grammar.history.isdisjoint(words)
    label = vocabulary.terms(words[: words.index(":")])
    return not any(term.kinds & {"finding", "site"} for term in label)


def _end_of_block(sentences: list[Sentence], least: Gap) -> int:
    """Return where the second paragraph starts or, with none, the second line; or else the end."""
    gaps = [sentence.gap for sentence in sentences[1:]]
    widest = max([least, *gaps])
    return [*gaps, widest].index(widest) + 1


def _after_history(
    sentences: list[Sentence], vocabulary: Vocabulary, sure: bool, is_inline: bool
) -> list[Sentence]:
    """Return the sentences from where a history gives way to findings that have no heading.

    A history is a paragraph, or else a line, or else a sentence, and goes on while it sounds like
    one. If we are `sure` that findings stand elsewhere, only a plain observation or a new paragraph
    ends it. It `is_inline` if it starts on its heading's line.
    """
    grammar, end = vocabulary.grammar, _end_of_block(sentences, Gap.PARAGRAPH if sure else Gap.LINE)
    for number in range(1, len(sentences)):
        words, gap = sentences[number].words, sentences[number].gap
        terms = vocabulary.terms(words)
        kinds = kinds_of(terms)
        observes = _is_observation(words, kinds, vocabulary)
        at_length = "finding" in kinds and len(terms) > 3
        like_history = "not_about_image" in kinds or not grammar.history.isdisjoint(words)
        like_history = like_history or not (at_length or grammar.history_hints.isdisjoint(words))
        if like_history:
            starts = gap == Gap.PARAGRAPH or (observes and gap == Gap.LINE)
        elif number >= end:
            is_on_image = kinds & {"finding", "site"} or not grammar.anatomy.isdisjoint(words)
            starts = gap == Gap.PARAGRAPH or bool(is_on_image)
        else:
            # A bare name, as in "History: Cough. Pneumonia.", is more likely a diagnosis.
            described = "finding" in kinds and bool(kinds & _DESCRIBING)
            is_last_block = end == len(sentences) and (gap == Gap.LINE or not sure)
            follows_line = gap == Gap.LINE and is_inline and not sure
            starts = observes or (described and (is_last_block or follows_line))
        if starts:
            return sentences[number:]
    return []


def _is_observation(words: list[str], kinds: set[str], vocabulary: Vocabulary) -> bool:
    if "finding" in kinds and kinds & {"negation", "negation_after", "colon"}:
        return True
    if "site" in kinds and kinds & {"description", "state"}:
        return True
    return bool(kinds & {"finding", "site"}) and bool(vocabulary.grammar.observing & {*words})


def _says_anything(sentences: list[Sentence], vocabulary: Vocabulary) -> bool:
    kinds = kinds_of(term for sentence in sentences for term in vocabulary.terms(sentence.words))
    return bool(kinds & {"finding", "description", "state"})


def _without_titles(sentences: list[Sentence], vocabulary: Vocabulary) -> Iterator[Sentence]:
    """Leave out the examination's name, as in "CHEST PORT 1 VIEW", where a port is no device."""
    title, opening = vocabulary.grammar.title, vocabulary.grammar.opening
    for sentence in sentences:
        words, size = sentence.words, 0
        if words[0] not in title:
            yield sentence
            continue
        while words[size] in title or words[size].isdigit() or words[size] in (":", DASH, ",", "/"):
            size += 1
        names = [word for word in words[:size] if word in title]
        ends = words[size] == END or words[size] in opening or words[size - 1] in SEPARATORS
        if len(names) < 2 or not ends:
            yield sentence
        elif words[size] != END:
            yield Sentence(words[size:], sentence.written[size:], sentence.gap)


def _without_remark(sentence: Sentence, grammar: Grammar) -> Sentence | None:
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
