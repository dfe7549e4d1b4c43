"""A seeded synthetic data set: chest-like images with drawn findings, and reports that match."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bical.compute.files import atomic
from bical.compute.progress import track
from bical.compute.seeds import derive_rng
from bical.data.datasets.phantom_images import Finding, draw_chest
from bical.data.findings import FINDINGS, NO_FINDING
from bical.data.io.tables import find_manifests
from bical.errors import BicalError, writing

ID_PREFIX = "phantom-"
MAX_STUDIES = 100_000
NORMAL_SHARE = 0.6
SECOND_FINDING_SHARE = 0.2
FREQUENCIES = {
    "Pleural Effusion": 0.33,
    "Cardiomegaly": 0.27,
    "Consolidation": 0.17,
    "Support Devices": 0.09,
    "Edema": 0.06,
    "Pneumothorax": 0.04,
    "Lung Lesion": 0.04,
}

# In each set of wordings the first is the commonest, as a department's template is.
_PRESENT = {
    "Pleural Effusion": (
        "There is a {size} {side} pleural effusion with blunting of the costophrenic angle.",
        "A {size} {side} pleural effusion is present, with blunting of the costophrenic angle.",
        "There is a {size} {side} pleural effusion obscuring the hemidiaphragm.",
    ),
    "Cardiomegaly": (
        "The cardiac silhouette is {degree}ly enlarged, in keeping with cardiomegaly.",
        "The cardiac silhouette is {degree}ly enlarged, consistent with cardiomegaly.",
        "There is {degree} cardiomegaly with a globular cardiac silhouette.",
    ),
    "Consolidation": (
        "Dense consolidation with air bronchograms is seen in the {side} {zone} lobe.",
        "There is dense consolidation with air bronchograms in the {side} {zone} lobe.",
        "Patchy consolidation is seen in the {side} {zone} lobe.",
    ),
    "Support Devices": (
        "A pacemaker projects over the {side} chest wall with its lead in place.",
        "There is a pacemaker over the {side} chest wall with an intact lead.",
    ),
    "Edema": (
        "There is bilateral perihilar pulmonary edema with indistinct vessels.",
        "Pulmonary edema is present in a bilateral perihilar distribution.",
    ),
    "Pneumothorax": (
        "There is a {size} {side} pneumothorax with a visible pleural line.",
        "A {size} {side} pneumothorax is present, outlining the lung edge.",
    ),
    "Lung Lesion": (
        "A rounded {lesion} is seen in the {side} {zone} lobe.",
        "There is a well defined {lesion} in the {side} {zone} lobe.",
    ),
}
_NORMAL_HEART = (
    "The heart is normal in size.",
    "Heart size is normal.",
    "The heart size is within normal limits.",
)
_CLEAR_LUNGS = (
    "The lungs are clear.",
    "Both lungs are clear.",
    "The lungs are well expanded and clear.",
)
_ABSENT = ("No {}.", "There is no {}.", "No evidence of {}.")
_CLOSING = ("No acute cardiopulmonary abnormality.", "The bones are unremarkable.")
_DENIED = {
    "Consolidation": "focal consolidation",
    "Pleural Effusion": "pleural effusion",
    "Pneumothorax": "pneumothorax",
}
_MAX_WORDS = 30


def write_phantoms(folder: str | Path, studies: int = 600, seed: int = 0) -> Path:
    """Write `manifest.csv` and `images/` in `folder`, and return the manifest's path.

    The same arguments give the same files. A second call writes only those that are missing, and a
    folder that holds any other manifest is refused.
    """
    if not 1 <= studies <= MAX_STUDIES:
        raise BicalError(f"The number of studies must be from 1 to {MAX_STUDIES:,}, not {studies}.")
    folder = Path(folder).absolute()
    manifest = folder / "manifest.csv"
    findings = [_choose_findings(derive_rng(seed, "findings", n)) for n in range(studies)]
    # About one study in five is a second visit of the patient before.
    patients = np.cumsum(derive_rng(seed, "patients").random(studies) > 0.2).tolist()
    table = pd.DataFrame(_row(n, patients[n], findings[n], seed) for n in range(studies))
    content = table.to_csv(index=False, lineterminator="\n").encode()
    with writing(folder):
        for other in find_manifests(folder):
            if other != manifest or other.read_bytes() != content:
                raise BicalError(f"{folder} already holds another manifest. Choose a new folder.")
        finished = manifest.exists()  # It is written last.
        for n in track(range(studies), "Drawing phantoms"):
            target = folder / table["image"][n]
            if not (finished and target.exists()):
                anatomy = derive_rng(seed, "anatomy", patients[n])
                image = draw_chest(findings[n], anatomy, derive_rng(seed, "exposure", n))
                with atomic(target) as partial:
                    image.save(partial, compress_level=1)
        if not finished:
            with atomic(manifest) as partial:
                partial.write_bytes(content)
    return manifest


def _choose_findings(rng: np.random.Generator) -> list[Finding]:
    count = 0 if rng.random() < NORMAL_SHARE else 1 + (rng.random() < SECOND_FINDING_SHARE)
    names = rng.choice(list(FREQUENCIES), count, replace=False, p=list(FREQUENCIES.values()))
    # Two findings go on opposite sides, so that neither hides the other.
    sides = rng.permutation(["left", "right"]).tolist()
    return [
        Finding(name, sides.pop(), str(rng.choice(["upper", "lower"])), rng.random() < 0.5)
        for name in FREQUENCIES
        if name in names
    ]


def _row(number: int, patient: int, findings: Sequence[Finding], seed: int) -> dict[str, object]:
    names = {finding.name for finding in findings}
    name = f"{ID_PREFIX}{number:05}"
    return {
        "id": name,
        "patient_id": f"patient-{patient:05}",
        "image": f"images/{name}.png",
        "view": "PA",
        "report": _report(findings, derive_rng(seed, "report", number)),
        NO_FINDING: int(names <= {"Support Devices"}),  # As in CheXpert, a device is no disease.
        **{finding: int(finding in names) for finding in FINDINGS if finding in FREQUENCIES},
    }


def _report(findings: Sequence[Finding], rng: np.random.Generator) -> str:
    def pick(wordings: Sequence[str]) -> str:
        return wordings[0 if rng.random() < 0.5 else int(rng.integers(len(wordings)))]

    names = {finding.name for finding in findings}
    sentences = [
        pick(_PRESENT[finding.name]).format(
            side=finding.side,
            zone=finding.zone,
            size="large" if finding.large else "small",
            degree="marked" if finding.large else "moderate",
            lesion="mass" if finding.large else "nodule",
        )
        for finding in findings
    ]
    denied = [words for name, words in _DENIED.items() if name not in names]
    *others, last = denied[-2:] if findings else denied
    normal = [
        *([] if "Cardiomegaly" in names else [pick(_NORMAL_HEART)]),
        *([pick(_CLEAR_LUNGS)] if names <= {"Cardiomegaly", "Support Devices"} else []),
        pick(_ABSENT).format(f"{', '.join(others)} or {last}" if others else last),
        *([] if findings else [pick(_CLOSING)]),
    ]
    for sentence in normal:
        if len(" ".join([*sentences, sentence]).split()) <= _MAX_WORDS:
            sentences.append(sentence)
    return " ".join(sentences)
