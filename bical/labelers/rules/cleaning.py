"""Turn a report as it was exported into plain text, with one character for each kind of mark."""

import html
import re
import unicodedata

from bical.labelers.rules.vocabulary import Vocabulary
from bical.labelers.rules.words import (
    BULLET,
    DASH,
    MINUS,
    PLUS,
    QUERY,
    TICKED,
    UNTICKED,
    phrase_words,
    plain,
)

_Rules = list[tuple[str, re.Pattern[str], str]]


def _rules(*rules: tuple[str, str, str]) -> _Rules:
    """Each rule is some characters, a pattern that needs one of them, and its replacement."""
    flags = re.IGNORECASE | re.MULTILINE
    return [(needed, re.compile(pattern, flags), new) for needed, pattern, new in rules]


# Line breaks and other marks as HL7, JSON, RTF and Excel spell them out.
_ESCAPES = _rules(
    ("|", r"(?:^|(?<=\r))(?-i:MSH|PID|PV1|ORC|OBR|EVN)\|[^\r\n]*+", ""),
    ("|", r"(?:^|(?<=\r))(?-i:OBX)(?:\|[^|\r\n]*+){4}\|([^|\r\n]*+)[^\r\n]*+", r"\1"),
    ("\\", r"(?-i:\\[HN]\\|\\\.(?:in|ti|sk|fi|nf) ?[+-]?\d*+\\|\\[ES]\\)", " "),
    ("\\", r"(?-i:\\T\\)", "&"),
    ("\\", r"(?-i:\\F\\)", "|"),
    ("\\", r"(?-i:\\R\\)", "~"),
    ("^", r"(?<=[a-z.])\^(?=[a-z])", "\n"),
    # A tilde parts HL7's lines, unless it means "about": "~5 mm", but "~2. Effusion".
    ("~\\", r"~(?! ?\d++(?![.)] ))|(?<=[a-z.:~])~", "\n"),
    ("\\", r"(?<!\\)(?:\\++r)?\\++(?-i:[nr]|u000[aAdD]|par\b|line\b)", "\n"),
    ("\\", r"\\\.(?:br|ce|sp ?\d*+)\\|(?:\\X0D\\)?\\X(?:0D)?0[AD]\\", "\n"),
    ("\\", r"(?<!\\)\\++(?-i:t|u00[aA]0|xa0)", " "),
    ("/\\", r"(?<=\.)(?-i:/n|\\N)(?=[a-z])", "\n"),
    ("_", r"_x000[AD]_\n?", "\n"),
    ("\r\v\f\x85\u2028\u2029", r"\r++\n?|[\v\f\x85\u2028\u2029]", "\n"),
    ("\x1b", r"\x1b\[[\d;]*+m", ""),  # a terminal's colour codes
    ("\xad", r"\xad(?=\n)", "-"),
    ("\xad\u200b\u200c\u200d\u2060\ufeff", r"[\xad\u200b-\u200d\u2060\ufeff]", ""),
)

_HIDDEN = re.compile(r"<(script|style|title|del|s|strike)\b[^<>]*+>[^<]*+|<!--[^<>]*+>", re.I)
_TAG = re.compile(r"<(/?)([a-z][\w:-]*+)(\s[^<>=]*+=[^<>]*+|\s*+/?)>", re.IGNORECASE)
_TAGS = {
    **dict.fromkeys(["a", "i", "u", "em", "span", "font", "sub", "sup", "mark", "small"], ""),
    **dict.fromkeys(["p", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "table", "section"], "\n\n"),
    **dict.fromkeys(["br", "div", "ul", "ol", "dl", "dd", "pre", "body", "html", "tbody"], "\n"),
    **dict.fromkeys(["li", "tr", "dt"], f"\n{BULLET} "),
    **dict.fromkeys(["b", "strong"], "**"),
    **dict.fromkeys(["td", "th"], " | "),
}
_EMPHASISED = re.compile(r"(?:\*\*|__|\[|【) ?([A-Z][A-Za-z /]{1,40}+)(?:\*\*|__|\]|】)(?! ?:)")
_WRAPPED_WORD = re.compile(r"(?<![^\W\d_])([^\W\d_]++)( ?-|)[ \t]*+\n\s*+([^\W\d_]++)")

_MARKS = _rules(
    ("‐‑−", r"[‐‑−]", "-"),
    ("+", r"\+ ?/? ?-(?!ve)", " ± "),
    ("-–", r"[(\[] ?[-–] ?[)\]](?:ve\b)?|(?<![a-z])[-–] ?i?ve\b|(?<=[a-z])-ve\b", f" {MINUS} "),
    ("+", r"[(\[] ?\+{1,4} ?[)\]](?:ve\b)?|\+ ?i?ve\b|\+{1,4}(?= ?(?:[.,;|]|$))", f" {PLUS} "),
    ("-–", r"(?<=[:=]) ?[-–]{1,3}(?= ?(?:[.,;]|$))|(?<=[a-z]) [-–](?= ?[.,;])", f" {MINUS} "),
    ("+", r"(?<=[a-z]) ?- ?$", f" {MINUS} "),  # only in a report that also has a plus
    ("✗✘❌Ø∅", r"[✗✘❌∅]|\bØ\b", f" {MINUS} "),
    ("[(", r"\[[ _]?\]|\( \)", f" {UNTICKED} "),
    ("[(☒✓✔✅", r"[\[(] ?[x✓✔] ?[\])]|[☒✓✔✅]", f" {TICKED} "),
    ("(", r"\((\?|[a-z]{1,8}|not [a-z]{1,12})\)(?= ?(?:[.,;]|$))", rf" {DASH} \1"),
    # "e.g." and "N.G." lose their inner full stops, and "0,55" and ".55" become "0.55".
    (".", r"\.(?<=\.[a-z]\.)(?= \d)", ""),
    (".", r"\.(?<=(?<![\w/'])[a-z]\.)(?=[a-z]\b(?![/']))", ""),
    ("0", r"0(?<![\d.,]0),(?=\d\d\b)", "0."),
    (".", r"\.(?<=[ =<>]\.)(?=\d\d\b)", "0."),
    ("123456789", r"(?-i:ICD)\W{1,3}\d{3}\.\d", "ICD code "),
    ("≥≤=", r"≥|>=", ">"),
    ("≥≤=", r"≤|<=", "<"),
    ("=", r"(?<![=-])=(?![=>])", ":"),
    # "#" can mean a fracture, but not as a number's sign or as Markdown's heading.
    ("#", r"# ?:? ?(?=\d++(?!st|nd|rd|th))", " "),
    ("#", r"(?<=#)['’]?s\b", ""),
    ("#", r"(?<=\bno )#(?![a-z])", "fracture"),
    ("#", r"^ *+(?:##++|#(?= (?!of\b|left|right|[lr]t?\b|\d)))", BULLET),
    ("\n", r"^[ \t]*+(?-i:o)(?=[ \t])", BULLET),
    ("\n", r"^[ \t]*+(?:[-–—*>|]++|(?:\(?(?:\d\d?|[a-h]|[ivx]{1,4})\)|\d\d?[.-](?!\d)))", BULLET),
    (")*·●○◦▪■►‣", r"(?<=\s)(?:\(?\d\d?\)|\*)(?= +[a-z])|[·●○◦▪■►‣\uf0b7]", BULLET),
    ("-–", r"(?<=\d) ?[-–] ?(?=\d)|(?<=[a-z])–(?=[a-z])", " "),
    ("-—|→", r"(?<=\s)-++>?|(?<=[a-z])-++(?= +(?-i:[A-Z]))|--++>?|[—|→]", f" {DASH} "),
    (".", r"\.\.\.++", f" {DASH} "),
    # A question mark that leans on the next word, as in "opacity ? pneumonia", is a query.
    ("?", r"(?<![\w)?])\?++(?= *+[a-z])|(?<!\?)\?++(?=[a-z])", QUERY),
    ("?", r"(?<=\?)\s+(?:a|ans|answer) ?:", ""),
    ("&", r"&", " and "),
)
# Most reports are plain prose, to which no rule applies.
_UNUSUAL_MARK = re.compile(
    r"""[^A-Za-z\ ,;:/'0-9]
    (?<!\.(?=\ |$))                               # but for a full stop,
    (?<!\d\.(?=\d))                               # a decimal point
    (?<![A-Za-z]-(?=[A-Za-z])(?!(?i:i?ve)\b))     # and a hyphen in a word""",
    re.VERBOSE,
)


def clean(text: str, vocabulary: Vocabulary) -> str:
    """Remove escapes and markup, mend words that a line break cut, and unify the marks."""
    if not (_UNUSUAL_MARK.search(text) or "0," in text or "ICD" in text):
        return text
    if "&" in text:
        text = html.unescape(html.unescape(text))  # Exports often escape twice.
    text = unicodedata.normalize("NFKC", _apply(_ESCAPES, text))
    if "<" in text:
        text = _HIDDEN.sub(" ", text).replace("</span><span", "</span>\n<span")
        text = _TAG.sub(_replace_tag, text)

    def mark_heading(match: re.Match[str]) -> str:
        return (
            f"\n{match[1]}: " if phrase_words(match[1]) in vocabulary.heading_phrases else match[0]
        )

    def join_word(match: re.Match[str]) -> str:
        first, hyphen, second = match.groups()
        is_known = vocabulary.speller.is_known
        if is_known(plain(first + second)) and (hyphen or not is_known(plain(first))):
            return first + second
        return f"{first} {second}" if hyphen == "-" else match[0]

    if any(mark in text for mark in "*_[【"):
        text = _EMPHASISED.sub(mark_heading, text)
    if "\n" in text:
        text = _WRAPPED_WORD.sub(join_word, text)
    return _apply(_MARKS, text)


def _apply(rules: _Rules, text: str) -> str:
    characters = set(text)
    for needed, pattern, new in rules:
        if not characters.isdisjoint(needed):
            text = pattern.sub(new, text)
    return text


def _replace_tag(match: re.Match[str]) -> str:
    closing, name = match[1], match[2].lower()
    if name not in _TAGS:  # XML, where the name may be a heading: <history>
        return "\n\n" if closing else f"\n\n{name}\n"
    return "\n" if closing and BULLET in _TAGS[name] else _TAGS[name]
