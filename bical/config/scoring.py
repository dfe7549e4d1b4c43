"""Settings for scoring generated reports and for the HTML report."""

from typing import Literal

from pydantic import Field

from bical.config.section import Section

Protocol = Literal["words", "coco", "paper"]


class ScoringSettings(Section):
    """How each round is scored."""

    split: Literal["test", "validation"] = "test"
    """The split that is scored. Use validation while developing a method."""
    protocols: tuple[Protocol, ...] = Field(("words",), min_length=1)
    """Ways of computing the metrics. The first one leads the report."""


class ReportSettings(Section):
    """What report.html compares and shows."""

    endpoint: str = "clinical_macro_f1"
    """The metric whose area under the learning curve decides each verdict."""
    convention: Literal["positive", "positive-or-uncertain", "mention"] = "positive"
    """Which labels count as a finding being present."""
    samples: int = Field(0, ge=0, le=50)
    """Sample reports and images to show in report.html and artifacts. Keep 0 for patient data."""
