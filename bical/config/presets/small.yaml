# For a laptop: a small decoder on frozen DINOv2-small features. These are the defaults.
