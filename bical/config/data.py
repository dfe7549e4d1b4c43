"""Settings for reading, splitting and subsetting a data set."""

from typing import Annotated, Literal

from pydantic import Field

from bical.config.section import AbsolutePath, Section


class DataSettings(Section):
    """How the data set is read and split."""

    encoding: str = "utf-8-sig"
    """Text encoding of the tables, such as cp1252 for a file saved by Excel on Windows."""
    reports: AbsolutePath | None = None
    """Where the reports are, if not beside the images (MIMIC-CXR)."""
    text: Literal["findings-else-impression", "findings", "impression", "both"] = (
        "findings-else-impression"
    )
    """The sections of a report that the model learns to write."""
    unit: Literal["study", "image"] = "study"
    """What one label buys: a study (its frontal image, else its first) or one image."""
    skip_unreadable: bool = False
    """Leave out and count images that cannot be read, rather than stop."""
    validation_share: float = Field(0.10, ge=0, lt=1)
    """Share of studies held out for validation, where the data gives no split."""
    test_share: float = Field(0.15, ge=0, lt=1)
    """Share of studies held out for testing, where the data gives no split."""
    seed: int = Field(0, ge=0)
    """Seed of the split and the subset, which all trials share."""
    subset: Annotated[float, Field(gt=0, le=1)] | Literal["paper"] = 1.0
    """Stratified share of the training split to use. `paper`: a tenth of MIMIC-CXR, else all."""
