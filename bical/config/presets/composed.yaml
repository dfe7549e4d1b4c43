# The default. Predict each study's findings, and write them in the sentences of the bought reports.
generator:
  kind: composed
