"""Frozen image and text encoders, and their cache."""
