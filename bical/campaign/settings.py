"""An old name, until its callers have switched to `start`."""

from bical.campaign.start import campaign_settings

__all__ = ["campaign_settings"]
