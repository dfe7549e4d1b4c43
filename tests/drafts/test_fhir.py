from defusedxml import ElementTree
from fhir.resources.R4B.bundle import Bundle  # R4B leaves these resources as R4 has them.

from bical.drafts.fhir import Systems, write_bundle
from tests.drafts.world import drafts_of, write_film, write_png
from tests.pacs.world import dataset


def parse(tmp_path, drafts, model="abc123", **systems):
    write_bundle(drafts, model, tmp_path / "reports.json", Systems(**systems))
    bundle = Bundle.model_validate_json((tmp_path / "reports.json").read_bytes())
    assert bundle.type == "transaction"
    for entry in bundle.entry or []:
        own = entry.resource.identifier[1]
        assert (entry.request.method, entry.request.url) == ("POST", "DiagnosticReport")
        assert entry.request.ifNoneExist == f"identifier={own.system}|{own.value}"
    return [entry.resource for entry in bundle.entry or []]


def test_an_outside_parser_reads_a_preliminary_report_of_the_study(tmp_path):
    write_film(tmp_path / "new/1.dcm", 7)
    [report] = parse(tmp_path, drafts_of(tmp_path / "new"))
    assert report.get_resource_type() == "DiagnosticReport" and report.status == "preliminary"
    assert report.conclusion.startswith("PRELIMINARY AND UNVERIFIED")
    assert "Findings: The heart is enlarged.\n\nImpression: Echo is advised." in report.conclusion
    assert report.presentedForm[0].data.decode() == (
        f"{report.conclusion}\n\nSuggested, not stated: Edema (25%).\n\nNot assessed: Fracture."
        "\n\nModel: abc123."
    )
    assert report.subject.identifier.value == "MRN00007" and not report.resultsInterpreter
    assert report.basedOn[0].identifier.value == "00770007"
    assert report.imagingStudy[0].identifier.value == "urn:oid:1.2.826.99.7"
    [observation] = report.contained
    assert report.meta.tag[0].code == observation.device.identifier.value == "abc123"
    identifiers = [*report.identifier, report.subject.identifier, report.basedOn[0].identifier]
    assert len({one.system for one in identifiers} - {None}) == 4
    assert str(report.effectiveDateTime)[:10] == "2024-01-31"
    assert report.result[0].reference == f"#{observation.id}"
    assert {part.code.text: part.valueQuantity.value for part in observation.component} == {
        "Probability of Cardiomegaly": 70,
        "Probability of Edema": 25,
    }


def test_a_header_gives_the_time_and_the_systems_unless_the_user_names_them(tmp_path):
    issuer = dataset(UniversalEntityID="1.2.3", UniversalEntityIDType="ISO")
    tags = {"StudyTime": "0830", "TimezoneOffsetFromUTC": "+0100"}
    write_film(tmp_path / "new/1.dcm", 7, IssuerOfPatientIDQualifiersSequence=[issuer], **tags)
    [report] = parse(tmp_path, drafts_of(tmp_path / "new"), accession="urn:x:y")
    assert report.effectiveDateTime.isoformat() == "2024-01-31T08:30:00+01:00"
    assert report.subject.identifier.system == "urn:oid:1.2.3"
    assert report.basedOn[0].identifier.system == "urn:x:y"


def test_an_id_changes_only_with_the_study_the_draft_or_the_model(tmp_path):
    for number in (1, 2):
        write_film(tmp_path / f"new/{number}.dcm", number)
    drafts, other = drafts_of(tmp_path / "new"), drafts_of(tmp_path / "new", findings_section="No.")
    ids = [report.id for report in parse(tmp_path, drafts)]
    assert [report.id for report in parse(tmp_path, drafts + drafts)] == ids
    ids += [report.id for report in parse(tmp_path, other) + parse(tmp_path, drafts, "def456")]
    assert len(set(ids)) == 6


def test_a_plain_image_gets_a_report_with_its_warning_and_text_stays_text(tmp_path):
    write_png(tmp_path / "new/1.png", "black")
    changes = {
        "text": "<b>Clear</b> &\x00",
        "findings_section": "",
        "impression_section": "",
        "probabilities": {},
    }
    [report] = parse(tmp_path, drafts_of(tmp_path / "new", **changes))
    assert report.identifier[0].value == "1.png" and not (report.subject or report.contained)
    paragraphs = [paragraph.text for paragraph in ElementTree.fromstring(report.text.div)]
    assert "nearly flat" in paragraphs[1] and paragraphs[2] == "Findings: <b>Clear</b> & "


def test_a_header_with_no_patient_id_does_not_give_the_name_as_one(tmp_path):
    write_film(tmp_path / "new/1.dcm", 7, PatientID="")
    assert parse(tmp_path, drafts_of(tmp_path / "new"))[0].subject is None
    assert parse(tmp_path, []) == []
