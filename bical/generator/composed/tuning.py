"""The constants of the findings model. benchmarks/findings_model.py cross-validates them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    penalty_per_root: float = 0.13
    """The ridge's penalty is this times the root of the number of labels."""
    least_penalty: float = 1.25
    lateral: float = 0.3
    """The weight of the lateral view in the kernel, where the frontal view has 1."""
    indication: float = 0.25
    edge: float = 0.6
    """The weight of the cells at the frontal image's edge, where the middle has 1."""
    mirror: float = 0.25
    """Each frontal cell gains this share of the cell on the other side of the chest."""
    report_text: float = 3.0
    """The weight in a target of what the report's words predict, where its label has 1."""
    overall: float = 0.3
    """The weight in a target of the overall abnormality, at 100 labels. It fades with more."""
    distance: float = 0.4
    """The weight in a score of the distance from the average image, at 100 labels."""
    borrowing: float = 1 / 3000
    """How freely a finding's score draws on those of the others: the inverse of a penalty."""
    by_patient: bool = True
    """Whether a held-out score also leaves out the patient's other studies."""
    scaled_on_pool: bool = True
    """Whether the pool's sample alone standardises the features, so that rounds can share them."""
    block: int = 5_000
    """One ridge takes memory with the square of its rows, so more are fitted in blocks."""


TUNINGS = {
    1: Tuning(
        penalty_per_root=0,
        edge=1,
        mirror=0,
        borrowing=0,
        by_patient=False,
        scaled_on_pool=False,
        block=10_000,
    ),
    2: Tuning(),
}
"""By `composed.findings_model`. A stored run or campaign keeps the one that it began with."""
