"""The folders of runs and campaigns. No other code knows their paths."""

from bical.store.campaigns import CampaignFolder
from bical.store.folders import FULL_TUNE, RoundFolder, RunFolder, Trial

__all__ = ["FULL_TUNE", "CampaignFolder", "RoundFolder", "RunFolder", "Trial"]
