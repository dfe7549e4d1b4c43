"""Match a model's findings with a data set's, whatever each calls them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bical.data.findings import NO_FINDING
from bical.data.labels import finding_key
from bical.errors import BicalError

# The names on one side, together, stand for those on the other. False marks a rough match.
_RELATED = (
    (("Pleural Effusion",), ("Effusion",), True),
    (("Edema",), ("Oedema",), True),
    (("Edema",), ("Pulmonary Edema",), True),
    (("Lung Opacity",), ("Airspace Opacity",), True),
    (("Lung Lesion",), ("Mass", "Nodule"), True),
    (("Lung Lesion",), ("Nodule/Mass",), True),
    (("Lung Lesion",), ("Nodule",), False),
    (("Lung Lesion",), ("Mass",), False),
    (("Lung Opacity",), ("Infiltration",), False),
    (("Pleural Other",), ("Pleural Thickening",), False),
    (("Hiatal Hernia",), ("Hernia",), False),
    (("Scarring",), ("Fibrosis",), False),
)


@dataclass(frozen=True)
class Match:
    """One finding that is scored. Several names on a side mean any of them."""

    model: tuple[str, ...]
    data: tuple[str, ...]
    how: str

    @property
    def name(self) -> str:
        return " or ".join(self.model)


@dataclass(frozen=True)
class Matching:
    matches: list[Match]
    untested: list[str]
    """The model's findings that the data lacks."""
    unknown: list[str]
    """The data's findings that the model lacks."""


def match_findings(
    model: Sequence[str], data: Sequence[str], given: Sequence[str] = ()
) -> Matching:
    """Match as `given`, then by name, then by meaning. No name is used twice.

    Each of `given` is like "Lung Lesion=Mass|Nodule", with the model's names first. With nothing
    after the sign, the finding is left unmatched.
    """
    own, theirs = ({finding_key(n): n for n in names if n != NO_FINDING} for names in (model, data))
    matches = []

    def take(left: Sequence[str], right: Sequence[str], how: str) -> bool:
        ours, others = (dict.fromkeys(map(finding_key, names)) for names in (left, right))
        if found := ours.keys() <= own.keys() and others.keys() <= theirs.keys():
            matches.append(Match(tuple(map(own.pop, ours)), tuple(map(theirs.pop, others)), how))
        return found

    for text in given:
        left, sign, right = text.partition("=")
        if not (sign and take(left.split("|"), right.split("|") if right else [], "as you asked")):
            raise BicalError(
                f"The match '{text}' must be like 'Lung Lesion=Mass|Nodule'. The model's findings "
                f"come first ({', '.join(own.values())}), and then the data's "
                f"({', '.join(theirs.values())})."
            )
    for name in list(own.values()):
        take([name], [name], "by name")
    for one, other, is_exact in _RELATED:
        how = "by meaning" if is_exact else "roughly"
        take(one, other, how)
        take(other, one, how)
    matches.sort(key=lambda match: list(model).index(match.model[0]))
    untested = [*own.values(), *(match.name for match in matches if not match.data)]
    return Matching([match for match in matches if match.data], untested, list(theirs.values()))
