"""IU X-Ray (Demner-Fushman et al. 2016), as Open-i, Kaggle and R2Gen give it out."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from bical.compute.cache import cache_folder, file_digests, writing_to_cache
from bical.compute.files import locked
from bical.data.dataset import Dataset
from bical.data.datasets.joining import (
    DOWNLOAD_AGAIN,
    drop_repeated_rows,
    join_reports,
    on_disk,
    read_columns,
    read_ids,
)
from bical.data.datasets.r2gen import find_annotation, read_annotation
from bical.data.io import archives
from bical.data.io.tables import read_table, refuse_rows
from bical.data.sections import choose_text
from bical.data.settings import DataSettings
from bical.errors import BicalError

REPORTS_ARCHIVE = "NLMCXR_reports.tgz"
IMAGES_ARCHIVE = "NLMCXR_png.tgz"
IMAGES_FOLDER = "NLMCXR_png"
MAX_REPORT_BYTES = 2**20

_XML_FOLDERS = ("ecgen-radiology", "NLMCXR_reports/ecgen-radiology", "NLMCXR_reports")
_KAGGLE_REPORTS = "indiana_reports.csv"
_KAGGLE_VIEWS = "indiana_projections.csv"


def recognise(path: Path) -> bool:
    """Tell whether `path` is a folder of IU X-Ray, or the file in one that holds the reports."""
    return _find_reports(path) is not None


def read(path: Path, settings: DataSettings) -> Dataset:
    """Read a row for each image that has a file and a report. A patient has one study."""
    path = path.absolute()
    reports = _find_reports(path)
    if reports is None:
        raise BicalError(f"{path.name} holds none of the layouts of IU X-Ray.")
    folder = path if path.is_dir() else path.parent
    if reports.name == _KAGGLE_REPORTS:
        return _read_kaggle(folder, settings)
    if reports.suffix.lower() == ".json":
        return _read_r2gen(reports, settings)
    return _read_open_i(folder, reports, settings)


def _find_reports(path: Path) -> Path | None:
    if path.is_file() and path.name in (REPORTS_ARCHIVE, _KAGGLE_REPORTS):
        return path
    for name in (_KAGGLE_REPORTS, REPORTS_ARCHIVE, *_XML_FOLDERS):
        if (path / name).exists():
            return path / name
    return find_annotation(path, "CXR")


def _read_open_i(folder: Path, source: Path, settings: DataSettings) -> Dataset:
    parsed = [_parse_report(name, content) for name, content in _xml_files(source)]
    if not parsed:
        raise BicalError(f"{source.name} holds no XML reports. Download {REPORTS_ARCHIVE} again.")
    table = pd.DataFrame(parsed, columns=["study_id", "indication", "findings", "impression", "id"])
    table = drop_repeated_rows(table, "study_id", source).sort_values("study_id")
    listed = table[["study_id", "id"]].explode("id", ignore_index=True).dropna().astype(str)
    listed = drop_repeated_rows(listed, "id", source)
    files = _open_i_images(settings.image_folder or folder, set(listed["id"]))
    listed = listed.assign(image=listed["id"].map(files), patient_id=listed["study_id"], split="")

    if (folder / _KAGGLE_VIEWS).is_file():
        views = _read_projections(folder, settings)
        keys = "CXR" + views["study_id"] + "_" + _exposure(views["id"])
        view_of = dict(zip(keys, views["view"], strict=True))
        listed["view"] = (listed["study_id"] + "_" + _exposure(listed["id"])).map(view_of)
        listed["view"] = listed["view"].fillna("")
    else:
        listed["view"] = ""
    return join_reports(
        "iu-xray-openi",
        listed=listed,
        present=listed.dropna(subset="image"),
        reports=choose_text(table.set_index("study_id"), settings),
        indications=table.set_index("study_id")["indication"],
    )


def _exposure(ids: pd.Series) -> pd.Series:
    """Return the part of an image's name that Open-i and Kaggle share, such as IM-0001-3001."""
    return ids.str.replace("^.*_", "", regex=True)


def _xml_files(source: Path) -> Iterator[tuple[str, bytes]]:
    if source.is_file():
        yield from archives.contents(source, ".xml", MAX_REPORT_BYTES)
        return
    for file in source.glob("[!.]*.xml"):
        if file.stat().st_size > MAX_REPORT_BYTES:
            raise BicalError(
                f"A report in {source.name} is over the limit of {MAX_REPORT_BYTES:,} bytes.",
                details=file.name,
            )
        yield file.name, file.read_bytes()


def _parse_report(name: str, content: bytes) -> tuple[str, str, str, str, tuple[str, ...]]:
    """Return the study's id, indication, findings, impression and image ids."""
    from defusedxml import ElementTree

    cure = f"Download {REPORTS_ARCHIVE} again."
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BicalError(f"A report is not plain XML. {cure}", f"{name}: {error}") from error
    study = root.find("uId[@id]")
    if study is None:
        raise BicalError(f"An XML file is not an Open-i report: it has no uId. {cure}", name)
    return (
        study.attrib["id"],
        root.findtext(".//AbstractText[@Label='INDICATION']", ""),
        root.findtext(".//AbstractText[@Label='FINDINGS']", ""),
        root.findtext(".//AbstractText[@Label='IMPRESSION']", ""),
        tuple(image.attrib["id"] for image in root.findall("parentImage[@id]")),
    )


def _open_i_images(folder: Path, wanted: set[str]) -> dict[str, str]:
    """Map each image's id to its path. Images that are still packed are unpacked into the cache."""
    patterns = ("CXR*.png", "images/**/CXR*.png", f"{IMAGES_FOLDER}/**/CXR*.png")
    files = {file.stem: str(file) for pattern in patterns for file in folder.glob(pattern)}
    archive = folder / IMAGES_ARCHIVE
    if wanted <= files.keys() or not archive.is_file():
        return files
    home = cache_folder().absolute() / "unpacked"
    unpacked = home / file_digests([archive])[0]
    with writing_to_cache(), locked(home / "lock", IMAGES_ARCHIVE):
        if not unpacked.is_dir():
            archives.unpack(archive, unpacked)
    return {file.stem: str(file) for file in unpacked.rglob("CXR*.png")}


def _read_kaggle(folder: Path, settings: DataSettings) -> Dataset:
    source = folder / _KAGGLE_REPORTS
    table = read_columns(
        source, ["uid", "findings", "impression"], ["indication"], settings.encoding
    )
    table = drop_repeated_rows(table.assign(uid=read_ids(table, "uid", source)), "uid", source)
    listed = _read_projections(folder, settings)
    root = settings.image_folder or folder
    places = [root / name for name in ("images/images_normalized", "images_normalized", "images")]
    images = next((place for place in places if place.is_dir()), root)
    listed = listed.assign(
        image=f"{images}/" + listed["filename"], patient_id=listed["study_id"], split=""
    )
    return join_reports(
        "iu-xray-kaggle",
        listed=listed,
        present=on_disk(listed),
        reports=choose_text(table.set_index("uid"), settings),
        indications=table.set_index("uid")["indication"],
    )


def _read_projections(folder: Path, settings: DataSettings) -> pd.DataFrame:
    source = folder / _KAGGLE_VIEWS
    if not source.is_file():
        raise BicalError(f"{_KAGGLE_VIEWS} is missing. Put it beside {_KAGGLE_REPORTS}.")
    table = read_table(source, ["uid", "filename", "projection"], encoding=settings.encoding)
    names = table["filename"].str.strip()
    listed = pd.DataFrame(
        {
            "id": names.str.removesuffix(".png").str.removesuffix(".dcm"),
            "study_id": read_ids(table, "uid", source),
            "filename": names,
            "view": table["projection"].str.strip().str.lower(),
        }
    )
    unknown = ~listed["view"].isin(["frontal", "lateral", ""])
    refuse_rows(source, unknown, "a projection that is not Frontal or Lateral", DOWNLOAD_AGAIN)
    return drop_repeated_rows(listed, "id", source)


def _read_r2gen(file: Path, settings: DataSettings) -> Dataset:
    table = read_annotation(file, settings)
    listed = drop_repeated_rows(table[table["path"] != ""], "path", file)
    listed = listed.assign(
        id=listed["path"].str.removesuffix(".png").str.replace("/", "_"),
        patient_id=listed["entry"],
        study_id=listed["entry"],
        image=f"{settings.image_folder or file.parent / 'images'}/" + listed["path"],
        view="",
    )
    reports = drop_repeated_rows(table[["entry", "report"]], "entry", file).set_index("entry")[
        "report"
    ]
    listed = listed.drop(columns="report")
    return join_reports("iu-xray-r2gen", listed=listed, present=on_disk(listed), reports=reports)
