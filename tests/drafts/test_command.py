import json

import pytest

from bical.data.io.tables import read_table
from bical.data.studies import Studies
from bical.drafts.models import open_model
from bical.errors import BicalError
from bical.generator.exported import write_export
from tests.campaign.world import command
from tests.drafts.world import write_film, write_png


@pytest.mark.slow
def test_one_command_writes_every_output_and_says_what_it_left_out(composed_run, tmp_path):
    new, out = tmp_path / "new", tmp_path / "out"
    write_film(new / "chest.dcm", 1)
    write_film(new / "knee.dcm", 2, BodyPartExamined="KNEE", Modality="CT")
    write_png(new / "plain.png")
    (new / "bad\x1b[2J.png").touch()
    printed = command(
        *("draft", composed_run, new, "--out", out / "drafts.csv"),
        *("--out", out / "page.html", "--dicom-sr", out / "sr", "--fhir", out / "fhir.json"),
    )
    assert len(read_table(out / "drafts.csv")) == 4
    assert "<article" in (out / "page.html").read_text()
    assert len(json.loads((out / "fhir.json").read_bytes())["entry"]) == 2
    assert [file.name[:8] for file in (out / "sr").iterdir()] == ["00770001"]
    assert "it has no draft: bad [2J.png, knee.dcm" in printed and "to join: plain.png" in printed
    assert "knee.dcm: There is no draft" in printed and "\x1b" not in printed


@pytest.mark.parametrize(("flag", "name"), [("--fhir", "a.json"), ("--dicom-sr", "sr")])
def test_a_text_model_that_has_not_beaten_the_template_sends_nothing(
    small_run, tmp_path, flag, name
):
    with pytest.raises(BicalError, match="not been shown to beat the normal template"):
        command("draft", small_run, write_film(tmp_path / "1.dcm", 1), flag, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_text_model_that_has_beaten_the_template_is_sent(small_run, phantoms, tmp_path):
    generator, image = open_model(small_run, None, None, "cpu").generator, phantoms.iloc[0]
    model = tmp_path / "model"
    write_export("encoder-decoder", generator, Studies.of([image]), model, beats_template=True)
    assert "Wrote 1 FHIR" in command("draft", model, image, "--fhir", tmp_path / "a.json")


def test_without_out_it_prints_each_draft_with_its_warning(composed_run, tmp_path):
    file = write_png(tmp_path / "black.png", "black")
    lines = command("draft", composed_run, file).splitlines()
    assert lines[0] == str(file) and "research only" in lines[-1]
    assert lines[-2].startswith("  Warning: The image is nearly flat")


@pytest.mark.parametrize(
    ("flag", "name", "words"),
    [
        ("--out", "drafts.pdf", "must name an .html page"),
        ("--fhir", "reports.xml", "must name a .json file"),
        ("--send", "folder.csv", "Give the PACS as a DICOMweb URL"),
        ("--patient-system", "folder.csv", "must be a URI"),
        ("--out", "new/manifest.csv", "is an input"),
        ("--out", "new/manifest.csv/page.html", "is not a folder"),
        ("--dicom-sr", "new/manifest.csv", "is not a folder"),
        ("--out", "folder.csv", "is a folder"),
    ],
)
def test_outputs_are_checked_before_anything_is_read(tmp_path, flag, name, words):
    for folder in ("new", "folder.csv"):
        (tmp_path / folder).mkdir()
    (tmp_path / "new/manifest.csv").write_text("image\n1.png\n")
    with pytest.raises(BicalError, match=words):
        command("draft", tmp_path / "no-run", tmp_path / "new", flag, tmp_path / name)


def test_dicom_sr_is_refused_when_no_image_is_dicom(composed_run, tmp_path):
    file = write_png(tmp_path / "plain.png")
    with pytest.raises(BicalError, match="none of these images is DICOM"):
        command("draft", composed_run, file, "--dicom-sr", tmp_path / "sr")
