# `small`, told which findings to write by a predictor on the same image features.
extends: small
guidance:
  enabled: true
# Pushed towards a finding, a small decoder repeats itself when it decodes greedily.
decoding:
  beams: 3
  no_repeat_ngram: 3
