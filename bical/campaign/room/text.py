"""What a person writes about a study: its two sections, and the answer that they make."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bical.campaign.answers import visible, why_no_report
from bical.campaign.ledger import Answer
from bical.data.findings import NO_FINDING
from bical.data.labels import list_labels, read_answer, read_ticks, write_answer
from bical.data.sections import Sections, read_sections
from bical.errors import BicalError
from bical.generator.composed.composer import contradicts
from bical.generator.composed.sentences import is_normal, split_sentences
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler

MAX_CHARACTERS = 20_000
MAX_REASON = 500

_UNSTORABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


@dataclass(frozen=True)
class Text:
    """Where findings are ticked, `findings` lists them, as in "Effusion; Mass?"."""

    findings: str = ""
    impression: str = ""

    @classmethod
    def of(cls, report: str) -> "Text":
        text, labels = read_answer(report)
        if labels is not None and not text:
            return cls(list_labels(labels))
        return cls(*read_sections(report))

    @property
    def report(self) -> str:
        """The sections that are filled in, under their headings."""
        return Sections(self.findings.strip(), self.impression.strip()).with_headings()

    @property
    def sentences(self) -> list[str]:
        lines = f"{self.findings}\n{self.impression}".splitlines()
        return [sentence for line in lines for sentence in split_sentences(line)]

    def checked(self) -> "Text":
        """Refuse a text that is too long, and drop the characters that no file can hold."""
        if (length := len(self.findings) + len(self.impression)) > MAX_CHARACTERS:
            raise BicalError(
                f"A report can have {MAX_CHARACTERS:,} characters, and this has {length:,}."
            )
        return Text(_storable(self.findings), _storable(self.impression))


def make_answer(
    study: str, text: Text, unusable: str | None, reader: str, findings: Sequence[str] = ()
) -> Answer:
    """Return the report in `text` or, with `unusable`, the reason why the study can have none.

    With `findings`, the answer is those of them that `text` ticks.
    """
    if unusable is not None:
        if not 0 < len(reason := visible(unusable)) <= MAX_REASON:
            raise BicalError(f"Say why the study is unusable, in up to {MAX_REASON} characters.")
        return Answer(study, unusable=_storable(reason), reader=reader)
    if findings:
        return Answer(study, write_answer(read_ticks(text.findings, findings)), reader=reader)
    if not (words := visible(f"{text.findings} {text.impression}")):
        raise BicalError("Write the findings or the impression before you sign.")
    if why_no_report(words):
        raise BicalError(
            "This does not read as a report. Write out what you see, or mark the study unusable."
        )
    return Answer(study, text.report, reader=reader)


def contradicted_sentences(text: Text, template: Text) -> list[str]:
    """Return the template's normal sentences that `text` keeps and also contradicts.

    A normal impression is contradicted by anything that is not safe to call normal. What is left of
    one of the template's lists, after a finding was taken out of it, counts as the template's too.
    """
    words = list(map(_words, template.sentences))
    kept = [
        sentence
        for sentence in text.sentences
        if sentence in template.sentences
        or (is_normal(sentence) and any(map(_words(sentence).issubset, words)))
    ]
    written = " ".join(sentence for sentence in text.sentences if sentence not in kept)
    if not kept or not written:
        return []
    texts = [written, template.impression]
    labels = label_reports(RulesLabeler(), texts, strict=True)
    found = [
        name for name in labels.columns if labels.at[0, name] in (1, -1) and name != NO_FINDING
    ]
    spoils_impression = labels[NO_FINDING].tolist() == [0, 1]
    return [
        sentence
        for sentence in dict.fromkeys(kept)
        if (spoils_impression and sentence in split_sentences(template.impression))
        or (is_normal(sentence) and any(contradicts(name, sentence, {}) for name in found))
    ]


def _words(sentence: str) -> set[str]:
    return set(re.findall(r"\w+", sentence.lower()))


def _storable(text: str) -> str:
    return _UNSTORABLE.sub(" ", re.sub(r"\r\n?", "\n", text))
