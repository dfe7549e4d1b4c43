import shutil
import subprocess
from urllib.parse import unquote, urlsplit

import numpy as np
import openpyxl
import pytest
from pydicom import uid

from bical.campaign import exports
from bical.campaign.answers import submit
from bical.campaign.ledger import Ledger
from bical.data import load_image
from bical.data.intake import load_studies
from bical.data.io.tables import read_table, write_table
from bical.data.settings import DataSettings
from bical.errors import BicalError
from tests.campaign.world import (
    IDS,
    begin,
    command,
    pick,
    reports,
    sheet,
    write_dicom,
)
from tests.tiny import write_images

TEXTS = ["Épanchement à gauche.\nCœur normal.", "=left base", "- no effusion", "+ edema", "None"]
TEXTS += ['A "ground-glass" look; <b>, tab\there', "007", "@ apex"]
WRITTEN = dict(zip(IDS, TEXTS, strict=True))


def batch(campaign, out, *options):
    command("campaign", "next", campaign.path, "--out", out, *options)
    return out if out.suffix == ".json" else read_table(out)


def filled(campaign, out):
    table = batch(campaign, out)
    return table.assign(report=table["id"].map(WRITTEN))


@pytest.mark.parametrize("name", ["batch.csv", "batch.xlsx"])
def test_a_filled_sheet_comes_back_right(campaign, tmp_path, name):
    table = filled(campaign, tmp_path / name)
    assert list(table) == ["id", "image", "report", "unusable", "reader"]
    write_table(table[::-1], tmp_path / name)
    submit(campaign, tmp_path / name, "A")
    assert reports(campaign) == WRITTEN


@pytest.mark.parametrize("date", ["03-Apr", "03.04.2025", "45750"])
def test_a_csv_as_a_european_excel_saves_it(campaign, tmp_path, date):
    table = filled(campaign, tmp_path / "batch.csv")
    rewritten = {"007": "7", "0012": "12", "1e5": "1,00E+05", IDS[4]: "1,23457E+19"}
    rewritten["3-4"] = date
    table["id"] = table["id"].replace(rewritten)
    table["report"] = table["report"].str.replace("\n", "\r\n")
    text = table.rename(columns=str.title).to_csv(sep=";", index=False, lineterminator="\r\n")
    (tmp_path / "saved.csv").write_bytes(f"Lot 1;;;;\r\n;;;;\r\n{text};;;;\r\n".encode("cp1252"))
    submit(campaign, tmp_path / "saved.csv", "A", encoding="cp1252")
    assert reports(campaign) == WRITTEN


def test_without_the_image_an_id_is_mended_only_where_that_is_certain(campaign, tmp_path):
    submit(campaign, sheet(tmp_path / "a.csv", {"12": "Clear.", "007": "Mass."}), "A")
    assert reports(campaign) == {"0012": "Clear.", "007": "Mass."}
    with pytest.raises(BicalError) as refused:
        submit(campaign, sheet(tmp_path / "b.csv", {"7": "Edema.", "1.23E+19": "Edema."}), "A")
    assert "'7' could be any of 2" in refused.value.details
    assert "'1.23E+19' is unknown" in refused.value.details


def test_ids_that_were_sorted_apart_from_their_rows_are_refused(campaign, tmp_path):
    table = filled(campaign, tmp_path / "batch.csv")
    write_table(table.assign(id=np.roll(table["id"], 1)), tmp_path / "batch.csv")
    with pytest.raises(BicalError) as refused:
        submit(campaign, tmp_path / "batch.csv", "A")
    assert "and its image are different studies" in refused.value.details


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize("given", ["csv", "xlsx"])
@pytest.mark.parametrize("saved", ["csv:Text - txt - csv (StarCalc):44,34,76", "xlsx"])
def test_a_sheet_that_has_been_through_libreoffice(campaign, tmp_path, given, saved):
    file = tmp_path / f"batch.{given}"
    write_table(filled(campaign, file).replace({"report": {"007": "Clear."}}), file)
    options = [f"-env:UserInstallation=file://{tmp_path}/profile", "--headless"]
    options += ["--infilter=CSV:44,34,76"] * (given == "csv")
    options += ["--convert-to", saved, "--outdir", tmp_path / "back"]
    subprocess.run(["soffice", *options, file], check=True, timeout=240)
    (back,) = (tmp_path / "back").iterdir()
    assert ("007" in set(read_table(back)["id"])) == (given == "xlsx")
    submit(campaign, back, "A")
    assert reports(campaign) == WRITTEN | {"=cmd": "Clear."}


def test_the_open_batch_is_given_again_but_never_over_unsubmitted_reports(campaign, tmp_path):
    out = tmp_path / "batch.csv"
    table = batch(campaign, out)
    assert batch(campaign, out).equals(table)
    page = (tmp_path / "batch-files/contact-sheet.html").read_text()
    assert page.count("<img") == 8 and "é&lt;b&gt;" in page and "'=cmd" in out.read_text()

    write_table(table.assign(report=["Clear."] * 3 + [""] * 5), out)
    with pytest.raises(BicalError, match="have not been submitted"):
        batch(campaign, out)
    unreported = sheet(tmp_path / "manifest.csv", {"007": ""}, image=["0.png"])
    for other in (tmp_path / "data/manifest.csv", unreported, campaign.record_file):
        with pytest.raises(BicalError, match="is not a batch"):
            batch(campaign, other)
    submit(campaign, out, "A")
    assert batch(campaign, out)["id"].tolist() == table["id"].tolist()[3:]


def test_an_export_holds_back_what_may_identify_a_patient_and_lists_it(tmp_path, models):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    for number, tags in enumerate([{"BurnedInAnnotation": "YES"}, capture, {}, {}, {}, {}, {}]):
        write_dicom(tmp_path / f"{number}.dcm", number, **tags)
    write_dicom(tmp_path / "side.dcm", 2, ViewPosition="LL", BurnedInAnnotation="YES")
    ids = [*"abcdefg", "side"]
    columns = {"image": [*(f"{n}.dcm" for n in range(7)), "side.dcm"]}
    columns["indication"] = ["Cough"] * 5 + ["surname5, cough"] + ["Cough"] * 2
    data = sheet(tmp_path / "m.csv", dict.fromkeys(ids, ""), **columns)
    pick(campaign := begin(tmp_path / "c", data, models))

    def shows_the_patient(table, study):
        copy = load_image(tmp_path / table.set_index("id").at[study, "image"])
        return (
            copy.tobytes() == load_image(Ledger.read(campaign).studies.at[study, "image"]).tobytes()
        )

    table = batch(campaign, tmp_path / "batch.csv")
    assert not shows_the_patient(table, "a") and shows_the_patient(table, "b")
    assert set(table["indication"]) == {"Cough", "[removed], cough"}
    assert shows_the_patient(batch(campaign, tmp_path / "batch.csv", "--pacs"), "a")

    written = dict.fromkeys("abcdefg", "Clear.") | {"d": "Clear. Told Dr. Example."}
    del written["a"]  # Its first reader flags it, and a second reader flags e.
    submit(campaign, sheet(tmp_path / "a.csv", written), "A")
    second = sheet(tmp_path / "b.csv", {"a": "", "e": ""}, unusable="Shows who the patient is")
    submit(campaign, second, "B", skip=True)
    out = tmp_path / "out"
    said = command("campaign", "export", campaign.path, "--manifest", out / "labelled.csv")
    reasons = (
        [exports.FLAGGED]
        + [exports.BURNED_IN] * 2
        + [
            exports.NAMES_SOMEBODY,
            exports.FLAGGED,
            exports.INDICATION_ONLY,
        ]
    )
    assert (
        read_table(campaign.held_back)["reason"].tolist() == reasons and "burned-in text: 2" in said
    )
    exported = load_studies(out / "labelled.csv", DataSettings()).rows
    kept = Ledger.read(campaign).studies.loc[["f", "g"]]
    assert exported["id"].tolist() == kept["alias"].tolist()
    assert exported["indication"].tolist() == ["", "Cough"] and len(list(out.rglob("*.png"))) == 2
    for copy, original in zip(exported["image"], kept["image"], strict=True):
        assert load_image(copy).tobytes() == load_image(original).tobytes()

    command(
        "campaign", "export", campaign.path, "--manifest", out / "all.csv", "--include-held-back"
    )
    command("campaign", "export", campaign.path, "--manifest", out / "real.csv", "--identifiers")
    assert len(read_table(out / "all.csv")) == 7 and "MRN0" not in (out / "all.csv").read_text()
    assert set(read_table(out / "real.csv")["patient_id"]) == {f"MRN0000{n}" for n in range(1, 7)}


def test_a_stored_campaign_hides_file_names_and_still_takes_its_old_sheets(tmp_path, models):
    write_images(tmp_path / "images", 4)
    pick(campaign := begin(tmp_path / "c", tmp_path / "images", models))
    studies = Ledger.read(campaign).studies.reset_index()
    studies.assign(code=studies["id"]).to_parquet(campaign.studies)
    campaign.write_record(campaign.record() | {"format_version": 2})
    assert set(batch(campaign, tmp_path / "batch.csv")["id"]) == set(studies["alias"])
    submit(campaign, sheet(tmp_path / "old.csv", {"1.png": "Clear."}), "A")
    assert reports(campaign) == {"1.png": "Clear."}


def test_a_manifests_id_is_hidden_if_it_is_a_dicom_identifier(tmp_path, models):
    ids = ["case-a", "case-b", "00770002", "MRN00003-1"]
    for number in range(4):
        write_dicom(tmp_path / f"{number}.dcm", number)
    file = sheet(tmp_path / "m.csv", dict.fromkeys(ids, ""), image=[f"{n}.dcm" for n in range(4)])
    pick(campaign := begin(tmp_path / "c", file, models))
    assert set(batch(campaign, tmp_path / "batch.csv")["id"]) & set(ids) == {"case-a", "case-b"}


def test_readers_in_a_pacs_answer_by_accession_number_or_study_uid(hospital, tmp_path):
    table = batch(hospital, tmp_path / "batch.csv", "--pacs").set_index("accession")
    assert table.loc["00770003", "study_uid"] == "1.2.826.99.3"
    (tmp_path / "a.csv").write_text("Accession Number,Report\n770001,One.\n00770002,Two.\n")
    (tmp_path / "b.csv").write_text("StudyInstanceUID,report\n1.2.826.99.3,Three.\n")
    (tmp_path / "c.csv").write_text("accession,study_uid,report\n00770004,1.2.826.99.5,Four.\n")
    submit(hospital, tmp_path / "a.csv", "A")
    submit(hospital, tmp_path / "b.csv", "A")
    with pytest.raises(BicalError, match="unknown id"):
        submit(hospital, tmp_path / "c.csv", "A")
    by_patient = {study[:8]: report for study, report in reports(hospital).items()}
    assert by_patient == {"Surname1": "One.", "Surname2": "Two.", "Surname3": "Three."}


def test_links_work_whatever_the_sheet_is_called(campaign, tmp_path):
    batch(campaign, out := tmp_path / "batch #1, 50%25?.xlsx")
    links = [cell.hyperlink.target for cell in openpyxl.load_workbook(out).active["B"][1:]]
    assert len(links) == 8
    assert all((tmp_path / unquote(urlsplit(link).path)).is_file() for link in links)
