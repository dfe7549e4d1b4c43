"""Old names, until their callers have switched to `answers`."""

from bical.campaign.answers import Receipt, printable, record_answers, submit, undo

__all__ = ["Receipt", "printable", "record_answers", "submit", "undo"]
