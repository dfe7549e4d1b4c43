"""Settings for reading, splitting and subsetting a data set."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from bical.schema.section import AbsolutePath, Section


class ManifestColumns(Section):
    """The manifest's own name for each column, where it is not the usual one."""

    image: str | None = None
    """The image's path, or a list of paths."""
    report: str | None = None
    """The report, or its findings if the impression has a column of its own."""
    impression: str | None = None
    """The report's impression, which is joined to the rest."""
    labels: str | tuple[str, ...] | None = None
    """Given labels, which are then the truth: one column of findings joined by `|` or `;`, or a
    list of columns of 1, 0, -1 (uncertain) and blank."""
    id: str | None = None
    """A name that is unique to the row."""
    patient_id: str | None = None
    """The patient, whose studies stay on one side of a split."""
    study_id: str | None = None
    """The study, which the rows of its images share."""
    view: str | None = None
    """The image's view, such as PA, AP or lateral."""
    split: str | None = None
    """`train`, `validation` or `test`."""
    indication: str | None = None
    """Why the study was ordered."""
    accession: str | None = None
    """The accession number, by which readers find the study in their PACS."""
    age: str | None = None
    """The patient's age in years."""
    machine: str | None = None
    """The make and model of the X-ray machine."""
    modality: str | None = None
    """The kind of examination. Rows such as CT or MR are left out."""


class DataSettings(Section):
    """How the data set is read and split."""

    encoding: str = "utf-8-sig"
    """Text encoding of the tables, such as cp1252 for a file saved by Excel on Windows."""
    separator: str | None = None
    """What separates a manifest's cells, if not a comma, tab, semicolon or bar."""
    columns: ManifestColumns = ManifestColumns()
    """The manifest's own column names, such as `report: caption`."""
    blank_labels: Literal["absent", "unlabelled"] | None = None
    """What a blank label means: the finding is absent, or the study is not labelled. Unless set, a
    study whose labels are all blank is not labelled, and any other blank is an absent finding."""
    image_folder: AbsolutePath | None = None
    """Where the images are, if their paths do not start at the table's own folder."""
    reports: AbsolutePath | None = None
    """Where the reports are, if not beside the images (MIMIC-CXR)."""
    text: Literal["both", "findings-else-impression", "findings", "impression"] = "both"
    """Which sections make a report, where the data has its findings and impression apart."""
    sections: Literal["bical", "mimic-cxr"] = "bical"
    """Whose rules cut MIMIC-CXR's reports into sections: bical's, or the data set's authors'."""
    unit: Literal["study", "image"] = "study"
    """What one label buys: a whole study, or one image."""
    detect_views: bool = False
    """Let the pixels overrule any view that they clearly contradict, even with `as_given`."""
    as_given: bool = False
    """Run on the rows, views and headed sections just as listed, to match published results."""
    keep_leaks: bool = False
    """Score the data's own split even if a patient or an image is on both sides of it."""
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

    @field_validator("separator")
    @classmethod
    def _spell_tab(cls, separator: str | None) -> str | None:
        return "\t" if separator in ("tab", r"\t") else separator

    @model_validator(mode="after")
    def _leaves_a_pool(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share must add up to less than 1")
        return self
