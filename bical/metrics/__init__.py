"""The formulas of the text metrics and clinical metrics. `bical.evaluation` applies them."""
