"""A labelling campaign: the loop of an experiment, with people answering.

After `start`, a campaign repeats: pick a batch (`advance`), hand it out (`sheets` or `room`), take
the answers (`answers`), refit (`advance`) and score (`results`). `ledger` is its only record, and
`changes` adds images or sets its budget and findings.
"""
