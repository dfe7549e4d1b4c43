"""The settings of the composed generator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bical.compute.options import option
from bical.encoders.chest_trained import default_depths
from bical.encoders.table import is_table


@dataclass(frozen=True)
class ComposedOptions:
    """The generator `composed`: a findings model, and the wording of its drafts."""

    encoder: str = option(
        "facebook/dinov2-small",
        "Frozen image encoder: a hub name or a folder. Or your own features: a Parquet or .npz "
        "file with `id` and `embedding`.",
    )
    depths: tuple[float, ...] = option(
        (),
        "The layers that are read, each as a share of the encoder's depth. Unless set: the middle "
        "ones, or the last of a chest-trained encoder that bical knows.",
    )
    pixels: int | None = option(
        None,
        "Images are resized to this square. Empty: the encoder's own size, or for DINOv2's patch "
        "network 1.5 times that.",
        ge=16,
        le=1024,
    )
    grid: int = option(5, "A layer's patches are pooled to grid × grid.", ge=1, le=16)
    patch_network: Literal["drafts", "always", "never"] = option(
        "drafts",
        "When the slower network over every patch is added to the ridge regression: only in a "
        "model that drafts, in every round too, or never.",
    )
    findings_model: int = option(
        2,
        "The version of the findings model. A run or campaign from bical 0.2 keeps version 1, "
        "which is slower and less accurate.",
        ge=1,
        le=2,
    )
    other_views: bool = option(True, "Also read a study's lateral and further images.")
    indication: bool = option(True, "Also read a study's indication.")
    critical: tuple[str, ...] = option(
        (), "Findings that can kill, besides Pneumothorax. A draft is stricter about denying them."
    )
    sensitivity: float = option(
        1.0,
        "In the best guess that experiments score, how much more a missed finding counts than a "
        "false one (the β of F-beta).",
        ge=0.1,
        le=10,
    )
    abnormal_share: float | None = option(
        None,
        "The share of your studies that have any finding. Give it if the labelled ones were chosen "
        "by their reports, as in a teaching file.",
        gt=0,
        lt=1,
    )
    min_positives: int = option(
        3, "The best guess does not deny a finding that fewer reports state or suspect.", ge=1
    )
    headings: bool | None = option(
        None, "Write FINDINGS: and IMPRESSION:. Empty: if most of the bought reports do."
    )
    template: str | None = option(None, "A YAML file with the site's own template and sentences.")

    def __post_init__(self) -> None:
        if not self.depths:
            object.__setattr__(self, "depths", default_depths(self.encoder))
        if not all(0 < depth <= 1 for depth in self.depths):
            raise ValueError("depths must list shares above 0 and up to 1, such as [0.5, 0.75]")
        files = {"template": self.template, "encoder": is_table(self.encoder) and self.encoder}
        for name, file in files.items():
            if file:  # A worker's working folder is not the user's.
                object.__setattr__(self, name, str(Path(file).expanduser().absolute()))
