"""What a person is shown of a model's output. Every table, page, sheet and message starts here.

A generator's `generate` is its best guess at a whole report, which experiments score. A draft says
only what the model has been shown to know, so it may be short, or empty.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.generator.interface import PROBABILITY

ONLY_SUGGESTS = "The model states and denies nothing, and only suggests."
ALWAYS_CRITICAL = "pneumothorax"


@dataclass(frozen=True)
class Prediction:
    """A finding that a draft states or suggests, in the site's wording."""

    finding: str
    probability: float | None = None
    """It is None for a model that gives no probabilities."""
    sentence: str = ""
    sided: Mapping[str, str] = field(default_factory=dict)
    """The sentence for left, right and bilateral, if the finding has sides. The reader chooses."""
    impression: str = ""
    """The site's own sentence for the Impression, if it has given one."""
    built_in: str = ""
    """The finding's built-in name, if the site has renamed it."""

    def __str__(self) -> str:
        if self.probability is None:
            return self.finding
        return f"{self.finding} ({percent(self.probability)})"


@dataclass(frozen=True)
class Draft:
    text: str = ""
    """Both sections, under headings if the site uses them."""
    findings_section: str = ""
    impression_section: str = ""
    stated: tuple[Prediction, ...] = ()
    suggested: tuple[Prediction, ...] = ()
    """Possible findings, the likeliest first. They go beside the text, and never in it."""
    denied: tuple[str, ...] = ()
    hedged: tuple[str, ...] = ()
    """Findings that a text model's own output calls possible."""
    not_assessed: tuple[str, ...] = ()
    """Findings that the model cannot rule out, however improbable it finds them."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """Every finding's, for analysis. A reader is shown only `shown_probabilities`."""
    log_probability: float = math.nan
    """That of the generator's best guess."""
    notes: str = ""
    warning: str = ""
    doubt: str = ""
    """Why the study lies outside what the model learnt from, if it does. `warning` says so too."""
    checked: bool = False
    """Each sentence rests on held-out predictions. If not, this is a text model's own output,
    which needs to have beaten the template before it goes to a reader or a reporting system."""
    critical: tuple[str, ...] = ()
    """The findings that the site counts as critical. Pneumothorax always is."""
    called_normal: bool = False
    """The text says that the whole study is normal."""

    @property
    def abnormality(self) -> float:
        """The probability of any abnormality. With no probabilities, it is 0 or 1."""
        if NO_FINDING in self.probabilities:
            return 1 - self.probabilities[NO_FINDING]
        if self.probabilities:
            return 1 - math.prod(1 - chance for chance in self.probabilities.values())
        return float(not self.called_normal)

    @property
    def priority(self) -> float:
        """Read the highest first. It is above 1 if a critical finding is named, and else
        `abnormality`. It is 1 for a study that the model could not read."""
        named = (*self.stated, *self.suggested, *map(Prediction, self.hedged))
        critical = [
            1 + (one.probability or 1)
            for one in named
            if one.finding in self.critical or one.finding.casefold() == ALWAYS_CRITICAL
        ]
        return max(critical, default=self.abnormality)

    @property
    def sections(self) -> dict[str, str]:
        """The text under its headings. A text that is not in sections counts as Findings."""
        both = {"Findings": self.findings_section, "Impression": self.impression_section}
        if not any(both.values()):
            both = {"Findings": self.text}
        return {heading: text for heading, text in both.items() if text}

    @property
    def shown_probabilities(self) -> dict[str, float]:
        """The probability of each finding that was assessed, the highest first."""
        ranked = sorted(self.probabilities.items(), key=lambda item: -item[1])
        hidden = (NO_FINDING, *self.not_assessed)
        return {name: value for name, value in ranked if self.checked and name not in hidden}

    @property
    def side_notes(self) -> list[str]:
        """The sentences that go beside the text."""
        lists = {"Suggested, not stated": self.suggested, "Not assessed": self.not_assessed}
        notes = [f"{title}: {', '.join(map(str, own))}." for title, own in lists.items() if own]
        return [*notes, self.notes] if self.notes else notes

    def only_suggesting(self, reason: str) -> "Draft":
        """Return the draft for a study that lies outside what the model learnt from."""
        suggested = (*self.stated, *self.suggested)
        named = {NO_FINDING, *(prediction.finding for prediction in suggested)}
        return Draft(
            suggested=tuple(sorted(suggested, key=lambda one: -(one.probability or 0))),
            not_assessed=tuple(name for name in self.probabilities if name not in named),
            probabilities=self.probabilities,
            log_probability=self.log_probability,
            warning=f"{reason} {ONLY_SUGGESTS}",
            doubt=reason,
            checked=self.checked,
            critical=self.critical,
        )


def write_drafts(
    generator: Any,
    studies: Studies,
    *,
    doubts: Sequence[str] | None = None,
    as_batch: bool = False,
    label: Callable[[Sequence[str]], pd.DataFrame] | None = None,
) -> list[Draft]:
    """Return a draft for each study.

    `doubts` has a sentence for each study whose image is in doubt, and "" for each other one.
    With `as_batch`, the studies are also judged as a whole; leave it off for a strategy's picks,
    which are unusual on purpose.
    `label` reads the findings from the text of a model that names none.
    """
    if not len(studies):
        return []
    if hasattr(generator, "draft"):
        drafts = generator.draft(studies, as_batch)
    else:
        drafts = _unchecked_drafts(generator.generate(studies), label)
    return [
        draft.only_suggesting(reason) if reason else draft
        for draft, reason in zip(drafts, doubts or [""] * len(studies), strict=True)
    ]


def names(predictions: Sequence[Prediction]) -> str:
    """Join the findings' names as a table's cell holds them."""
    return "; ".join(prediction.finding for prediction in predictions)


def percent(probability: float) -> str:
    """Never round to 0% or 100%, which would read as certain."""
    if probability < 0.01:
        return "<1%"
    return ">99%" if probability > 0.99 else f"{probability:.0%}"


def _unchecked_drafts(
    written: pd.DataFrame, label: Callable[[Sequence[str]], pd.DataFrame] | None
) -> list[Draft]:
    drafts = [
        Draft(
            row["generated"],
            row.get("findings_section", ""),
            row.get("impression_section", ""),
            stated=tuple(map(Prediction, filter(None, row.get("findings", "").split("; ")))),
            probabilities={
                name.removeprefix(PROBABILITY): value
                for name, value in row.items()
                if name.startswith(PROBABILITY)
            },
            log_probability=row["log_probability"],
            notes=row.get("notes", ""),
        )
        for row in written.to_dict("records")
    ]
    if label is None:
        return drafts
    read = label([draft.text for draft in drafts])
    normal = read.filter([NO_FINDING]).eq(1).any(axis=1)
    read = read.drop(columns=NO_FINDING, errors="ignore")
    return [
        replace(
            draft,
            stated=tuple(map(Prediction, read.columns[row == 1])),
            denied=tuple(read.columns[row == 0]),
            hedged=tuple(read.columns[row == -1]),
            called_normal=is_normal,
        )
        for draft, row, is_normal in zip(drafts, read.to_numpy(), normal, strict=True)
    ]
