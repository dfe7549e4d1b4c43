"""Settings for the labeler, which reads findings from report text."""

from bical.config.section import Section


class LabelerSettings(Section):
    """Which labeler reads findings from reports."""

    name: str = "rules"
    """rules, chexpert or chexbert."""
