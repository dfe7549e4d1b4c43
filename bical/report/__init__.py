"""A run's results as one self-contained HTML page."""

from bical.report.curves import learning_curves_png
from bical.report.write import Report, write_report

__all__ = ["Report", "learning_curves_png", "write_report"]
