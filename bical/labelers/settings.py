"""Settings for the labeler, which reads findings from report text."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveFloat, PositiveInt

from bical.data.labels import check_findings
from bical.schema.section import AbsolutePath, Section

BUILT_IN = {
    "rules": "bical.labelers.rules:load_rules",
    "chexpert": "bical.labelers.chexpert:load_chexpert",
    "chexbert": "bical.labelers.chexbert:ChexbertLabeler",
}


def _absolute_if_folder(name: str) -> str:
    # A worker runs in another folder than the user, so a relative path would break there.
    is_folder = "/" in name or os.path.isdir(name)  # noqa: PTH112 (any text is safe)
    return str(Path(name).expanduser().absolute()) if is_folder and name not in BUILT_IN else name


def _are_findings(names: tuple[str, ...]) -> tuple[str, ...]:
    check_findings(names)
    return tuple(" ".join(name.split()) for name in names)


class LabelerSettings(Section):
    """Which labeler reads findings from reports."""

    name: Annotated[str, AfterValidator(_absolute_if_folder)] = "rules"
    """rules, chexpert, chexbert, a trained classifier's folder, or a plug-in."""

    findings: Literal["chexpert", "wider"] = "chexpert"
    """rules: CheXpert's 14 findings, or a wider list. A new campaign takes the wider list."""

    vocabulary: AbsolutePath | None = None
    """rules: a YAML file that adds, drops or renames findings, or adds phrases."""

    given: Annotated[tuple[str, ...], AfterValidator(_are_findings)] = ()
    """The findings whose labels are given, and not read from reports. Data with labels fills this
    in. Set it to start a campaign in which readers tick these findings."""

    given_with_reports: bool = False
    """Whether given labels come with reports. The data fills this in."""

    checkout: AbsolutePath | None = None
    """chexpert: the folder that holds Stanford's label.py."""

    python: AbsolutePath | None = None
    """chexpert: the interpreter of the environment that the checkout runs in."""

    negbio: AbsolutePath | None = None
    """chexpert: the NegBio checkout, unless that interpreter already finds it."""

    docker_image: str | None = None
    """chexpert: an image built from Stanford's Dockerfile, used instead of a checkout."""

    workers: PositiveInt = 2
    """chexpert: how many copies run at once. Each starts its own Java parser."""

    timeout: PositiveFloat = 1800
    """chexpert: the seconds allowed for one chunk of up to 500 reports."""

    checkpoint: AbsolutePath | None = None
    """chexbert: the published chexbert.pth."""

    tokenizer: str = "google-bert/bert-base-uncased"
    """chexbert: the Hugging Face name or folder of BERT's tokenizer and configuration."""
