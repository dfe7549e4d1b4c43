"""The run folder. No other code knows its paths."""

from bical.store.folders import FULL_TUNE, RoundFolder, RunFolder, Trial

__all__ = ["FULL_TUNE", "RoundFolder", "RunFolder", "Trial"]
