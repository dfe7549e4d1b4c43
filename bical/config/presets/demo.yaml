# The default preset, cut down to minutes, for the synthetic phantoms.
extends: composed
rounds: 3
batch: 40
report:
  samples: 6
