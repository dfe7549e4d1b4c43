"""Report text to findings: 1 (positive), 0 (negative), -1 (uncertain) or NaN (not mentioned)."""

from bical.labelers.interface import Labeler
from bical.labelers.loading import load_labeler
from bical.labelers.reports import can_read, label_reports, labels_to_show, warn_if_unfamiliar

__all__ = [
    "Labeler",
    "can_read",
    "label_reports",
    "labels_to_show",
    "load_labeler",
    "warn_if_unfamiliar",
]
