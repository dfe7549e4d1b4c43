import shutil
import subprocess
from datetime import UTC, datetime

import highdicom as hd
import pydicom
import pytest

from bical.drafts.dicom_sr import write_structured_reports
from tests.drafts.world import drafts_of, write_film, write_png
from tests.pacs.world import dataset


def write(tmp_path, model="abc123", **changes):
    drafts = drafts_of(tmp_path / "new", **changes)
    skipped, _ = write_structured_reports(drafts, model, tmp_path / "sr")
    return sorted((tmp_path / "sr").glob("*.dcm")), skipped


def items(report, kind):
    return hd.sr.utils.find_content_items(report, value_type=kind, recursive=True)


@pytest.fixture
def study(tmp_path):
    tags = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientSex": "F"}
    order = dataset(RequestedProcedureID="RP1", ReasonForTheRequestedProcedure="Fièvre")
    tags |= {"RequestAttributesSequence": [order], "TimezoneOffsetFromUTC": "-0930"}
    return [
        write_film(tmp_path / "new/1.dcm", 7, **tags),
        write_film(tmp_path / "new/2.dcm", 7, "lateral", ViewPosition="LL", **tags),
    ]


def test_a_report_joins_its_study_and_is_marked_preliminary_and_unverified(tmp_path, study):
    [file], skipped = write(tmp_path)
    report, sources = pydicom.dcmread(file), [pydicom.dcmread(path) for path in study]
    assert (report.PreliminaryFlag, report.VerificationFlag) == ("PRELIMINARY", "UNVERIFIED")
    for name in ("PatientName", "PatientID", "StudyInstanceUID", "AccessionNumber", "StudyDate"):
        assert report[name].value == sources[0][name].value
    assert report.SeriesInstanceUID != sources[0].SeriesInstanceUID and not skipped
    [series] = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    evidence = [item.ReferencedSOPInstanceUID for item in series.ReferencedSOPSequence]
    assert evidence == [source.SOPInstanceUID for source in sources]

    texts = [(i.ConceptNameCodeSequence[0].CodeMeaning, i.TextValue) for i in items(report, "TEXT")]
    assert texts[-2:] == [("Finding", "The heart is enlarged."), ("Impression", "Echo is advised.")]
    assert ("Summary", "Not assessed: Fracture.") in texts and len(items(report, "NUM")) == 2
    assert any("research only" in text for _, text in texts)
    first = items(report, "NUM")[0]
    assert first.ConceptNameCodeSequence[0].CodeMeaning == "Probability of Cardiomegaly"
    assert first.MeasuredValueSequence[0].NumericValue == 70

    assert report.ContentTemplateSequence[0].TemplateIdentifier == "2000"
    [order] = report.ReferencedRequestSequence
    assert (order.AccessionNumber, order.RequestedProcedureID) == ("00770007", "RP1")
    assert order.ReasonForTheRequestedProcedure == "Fièvre"
    assert report.TimezoneOffsetFromUTC == "-0930"
    made = datetime.strptime(f"{report.ContentDate}{report.ContentTime}-0930", "%Y%m%d%H%M%S%z")
    assert abs((datetime.now(UTC) - made).total_seconds()) < 600
    assert report.ManufacturerModelName == "abc123"
    assert ("Device Observer Model Name", "abc123") in texts


def test_the_uids_change_only_with_the_draft_or_the_model(tmp_path, study):
    def uids(**changes):
        [file], _ = write(tmp_path, **changes)
        report = pydicom.dcmread(file)
        return {report.SOPInstanceUID, report.SeriesInstanceUID}

    first = uids()
    assert len(first) == 2 and first == uids(probabilities={"Cardiomegaly": 0.70006})
    assert not first & (uids(model="def456") | uids(impression_section="Normal."))


@pytest.mark.filterwarnings("ignore:The value length")
@pytest.mark.parametrize("accession", ["a\\b", "1" * 17])
@pytest.mark.parametrize("in_header", [True, False])
def test_an_accession_number_that_dicom_cannot_hold_is_left_blank(tmp_path, accession, in_header):
    write_film(tmp_path / "new/1.dcm", 1, AccessionNumber=accession if in_header else "")
    if not in_header:
        (tmp_path / "new/manifest.csv").write_text(f"image,accession\n1.dcm,{accession}\n")
    report = pydicom.dcmread(write(tmp_path)[0][0])
    assert report.AccessionNumber == report.ReferencedRequestSequence[0].AccessionNumber == ""


@pytest.mark.parametrize(
    ("tool", "words"), [("dsrdump", "The heart is enlarged."), ("dciodvfy", "EnhancedSR")]
)
def test_an_outside_validator_accepts_it(tmp_path, study, tool, words):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed: it is in Debian's dcmtk or dicom3tools")
    [file], _ = write(tmp_path, notes="A bell \a,\na line and a \\.")
    done = subprocess.run([tool, file], capture_output=True, text=True, errors="replace")
    lines = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 0 and words in "".join(lines)
    assert not [line for line in lines if line.startswith(("Error", "E:", "F:"))]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_an_anonymised_header_with_invalid_values_still_gets_a_report(tmp_path):
    write_film(tmp_path / "new/1.dcm", 1, PatientBirthDate="REMOVED", PatientSex="U", StudyTime="x")
    [file], _ = write(tmp_path)
    report = pydicom.dcmread(file)
    assert (report.PatientBirthDate, report.PatientSex, report.StudyTime) == ("", "", "")


def test_a_study_that_cannot_be_joined_is_named_with_its_reason(tmp_path):
    write_png(tmp_path / "new/plain.png")
    write_film(tmp_path / "new/bare.dcm", 1, SeriesInstanceUID="")
    write_film(tmp_path / "new/mixed.dcm", 2, PatientID="one\\another")
    write_film(tmp_path / "new/side.dcm", 3, "black")
    [file], skipped = write(tmp_path)
    assert "not DICOM" in skipped["plain.png"] and "SeriesInstanceUID" in skipped["bare.dcm"]
    assert "more than one PatientID" in skipped["mixed.dcm"]
    texts = [item.TextValue for item in items(pydicom.dcmread(file), "TEXT")]
    assert any(text.startswith("Warning: The image is nearly flat") for text in texts)
