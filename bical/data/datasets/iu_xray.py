"""IU X-Ray (Demner-Fushman et al. 2016), as Open-i, Kaggle and R2Gen give it out."""

from pathlib import Path

import pandas as pd

from bical.compute.cache import cache_folder, file_digests, writing_to_cache
from bical.compute.files import locked
from bical.data.dataset import Dataset
from bical.data.datasets import public
from bical.data.datasets.public import drop_repeated_rows, join_reports, read_ids
from bical.data.io import archives
from bical.data.io.tables import refuse_rows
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


def read(path: Path, settings: DataSettings) -> Dataset | None:
    """Read a row for each image that has a file and a report, or None if this is not IU X-Ray.

    `path` is its folder, or the file in it that holds the reports.
    """
    places = [path / name for name in (_KAGGLE_REPORTS, REPORTS_ARCHIVE, *_XML_FOLDERS)]
    places += [path] if path.name in (_KAGGLE_REPORTS, REPORTS_ARCHIVE) else []
    source = next(filter(Path.exists, places), None)
    if not source:
        annotation = public.find_annotation(path, "CXR")
        return _read_r2gen(annotation, settings) if annotation else None
    if source.name == _KAGGLE_REPORTS:
        return _read_kaggle(source, settings)
    return _read_open_i(path if path.is_dir() else path.parent, source, settings)


def _read_open_i(folder: Path, source: Path, settings: DataSettings) -> Dataset:
    parsed = [_parse_report(*file) for file in archives.contents(source, ".xml", MAX_REPORT_BYTES)]
    if not parsed:
        raise BicalError(f"{source.name} holds no XML reports. Download {REPORTS_ARCHIVE} again.")
    table = pd.DataFrame(parsed, columns=["study_id", "indication", "findings", "impression", "id"])
    table = drop_repeated_rows(table, "study_id", source).sort_values("study_id")
    listed = table[["study_id", "id"]].explode("id", ignore_index=True).dropna().astype(str)
    listed = drop_repeated_rows(listed, "id", source)
    files = _open_i_images(settings.image_folder or folder, set(listed["id"]))
    listed["image"] = listed["id"].map(files)
    if (folder / _KAGGLE_VIEWS).is_file():
        # Open-i and Kaggle share only the end of an image's name, such as IM-0001-3001.
        views = _read_projections(folder, settings)
        theirs, ours = (
            rows["study_id"] + rows["id"].str.replace("^.*_", "_", regex=True)
            for rows in (views, listed)
        )
        listed["view"] = ours.map(dict(zip("CXR" + theirs, views["view"], strict=True)))
    texts = table.assign(report=choose_text(table, settings)).set_index("study_id")
    return join_reports("iu-xray-openi", listed, texts, listed.dropna(subset="image"))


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


def _read_kaggle(source: Path, settings: DataSettings) -> Dataset:
    table = public.read_columns(source, ["uid", "findings", "impression"], ["indication"], settings)
    table = drop_repeated_rows(table.assign(uid=read_ids(table, "uid", source)), "uid", source)
    listed, root = (
        _read_projections(source.parent, settings),
        settings.image_folder or source.parent,
    )
    places = [root / name for name in ("images/images_normalized", "images_normalized", "images")]
    listed["image"] = f"{next(filter(Path.is_dir, places), root)}/" + listed["filename"]
    texts = table.assign(report=choose_text(table, settings)).set_index("uid")
    return join_reports("iu-xray-kaggle", listed, texts)


def _read_projections(folder: Path, settings: DataSettings) -> pd.DataFrame:
    source = folder / _KAGGLE_VIEWS
    if not source.is_file():
        raise BicalError(f"{_KAGGLE_VIEWS} is missing. Put it beside {_KAGGLE_REPORTS}.")
    table = public.read_columns(source, ["uid", "filename", "projection"], [], settings)
    names = table["filename"].str.strip()
    listed = names.to_frame().assign(
        id=names.str.removesuffix(".png").str.removesuffix(".dcm"),
        study_id=read_ids(table, "uid", source),
        view=table["projection"].str.strip().str.lower(),
    )
    unknown = ~listed["view"].isin(["frontal", "lateral", ""])
    refuse_rows(
        source, unknown, "a projection that is not Frontal or Lateral", public.DOWNLOAD_AGAIN
    )
    return drop_repeated_rows(listed, "id", source)


def _read_r2gen(file: Path, settings: DataSettings) -> Dataset:
    table = public.read_annotation(file, settings).rename(columns={"entry": "study_id"})
    listed = drop_repeated_rows(table[table["path"] != ""], "path", file).drop(columns="report")
    listed["id"] = listed["path"].str.removesuffix(".png").str.replace("/", "_")
    listed["image"] = f"{settings.image_folder or file.parent / 'images'}/" + listed["path"]
    texts = drop_repeated_rows(table[["study_id", "report"]], "study_id", file)
    return join_reports("iu-xray-r2gen", listed, texts.set_index("study_id"))
