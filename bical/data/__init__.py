"""Study tables: readers for each layout, images, splits, subsets and phantoms."""

from bical.data.images import load_image

__all__ = ["load_image"]
