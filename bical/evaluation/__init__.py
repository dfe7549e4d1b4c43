"""A model's outputs against the true reports, for runs, campaigns and frozen models alike.

The formulas are in `bical.metrics`. Nothing here knows about folders or pages.
"""
