"""The label tables of NIH ChestX-ray14 and of CheXpert, as they are published."""

from pathlib import Path

import pandas as pd

from bical.data.findings import FINDINGS
from bical.data.io.tables import match_columns, read_table

_NIH = ("Image Index", "Finding Labels")
_CHEXPERT = ("Path", "Frontal/Lateral", "AP/PA")


def find_published_table(folder: Path) -> Path | None:
    """Return the table of labels in the folder that one of the two data sets unpacks to."""
    names = ["Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv"]
    names += ["train.csv"] if (folder / "train" / "patient00001").is_dir() else []
    return next((folder / name for name in names if (folder / name).is_file()), None)


def as_manifest(path: Path, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Give a published table a manifest's columns, and name those that hold its labels.

    Any other table comes back as it is, with no names.
    """
    labels = list(match_columns(table, FINDINGS).values())
    if len(found := match_columns(table, _NIH)) == len(_NIH):
        images, labels = table[found["Image Index"]], [found["Finding Labels"]]
        added = _nih_split(path.parent, images)
        if view := match_columns(table, ["View Position"]).get("View Position"):
            added["view"] = table[view]
        # A file is named after its patient and the number of the visit.
        added["patient_id"] = images.str.extract(r"(\d{8})_\d{3}", expand=False).fillna("")
    elif labels and len(found := match_columns(table, _CHEXPERT)) == len(_CHEXPERT):
        images, projection = table[found["Path"]], table[found["AP/PA"]]
        folders = images.str.extract(r"(patient\d+)[/\\](study\d+)")
        added = {
            "patient_id": folders[0].fillna(""),
            "study_id": (folders[0] + "/" + folders[1]).fillna(""),
            "view": projection.where(projection != "", table[found["Frontal/Lateral"]]),
        }
    else:
        return table, []
    added["image"] = images
    given = match_columns(table, added)
    return table.assign(**{name: added[name] for name in added if name not in given}), labels


def _nih_split(folder: Path, images: pd.Series) -> dict[str, pd.Series]:
    """NIH lists its test images in a file beside the table. It has no header."""
    if not (file := folder / "test_list.txt").is_file():
        return {}
    listed = read_table(file)
    is_test = images.isin([listed.columns[0], *listed.iloc[:, 0]])
    return {"split": is_test.map({True: "test", False: "train"})}
