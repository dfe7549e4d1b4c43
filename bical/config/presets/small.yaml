# A neural baseline for a laptop: a small decoder on frozen DINOv2-small features.
generator:
  kind: encoder-decoder
