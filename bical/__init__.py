"""Active learning for chest X-ray report generation. `docs/api.md` lists what is public."""

__version__ = "0.1.0"
