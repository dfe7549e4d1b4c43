"""The reading room: readers report a campaign's studies one at a time, and it moves on by itself.

Signed reports go in the campaign's ledger. All else that the room knows is in its own database.
Start at `reader.py` for what a reader does, `lead.py` for what the lead does, and `jobs.py` for the
background work. `flows.web.room` puts this package in a browser.
"""
