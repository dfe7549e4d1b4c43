"""Text metrics, clinical metrics and comparisons between strategies.

Every metric is a function of counts summed over studies. A *tally* holds those counts, a row a
study, so a bootstrap only has to weight its rows.
"""
