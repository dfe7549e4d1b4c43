from bical.campaign.status import write_report

__all__ = ["write_report"]
