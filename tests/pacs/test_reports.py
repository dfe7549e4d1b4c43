import pytest
from pydicom import uid

from bical.drafts.dicom_sr import structured_report
from bical.pacs.reports import is_report, study_texts
from tests.drafts.world import drafts_of, write_film
from tests.pacs.world import code, dataset, instance, item, report, sections

WHOLE = "HISTORY: Cough.\r\nCOMPARISON: None.\r\nFINDINGS: No effusion.\r\nIMPRESSION: Normal."


@pytest.mark.parametrize(
    "items",
    [
        [item("History", "Cough"), *sections("No effusion", "Normal.")],
        [item("Report text", WHOLE)],
        [item("Findings", [item("Finding", WHOLE)])],
        [
            item("Anamnese", [item("Text", "Cough.")], "121060"),
            item("Previous Findings", [item("Finding", "Large effusion.")]),
            item("Befund", [item("Text", "No effusion."), item("Impression", "Normal.")], "121070"),
            item("Recommendations", [item("Recommendation", "CT for the mass.")]),
        ],
    ],
)
def test_a_report_is_read_in_each_usual_layout(items):
    texts = study_texts([instance(1)], [report(1, items)])
    assert list(texts.values()) == ["Cough.", "No effusion.", "Normal."]


def test_the_request_gives_the_indication_and_the_verified_report_the_text():
    image = instance(1, RequestAttributesSequence=[dataset(ReasonForTheRequestedProcedure="Fall")])
    reports = [
        report(1, sections("Old.", ""), ContentDate="20240201"),
        report(1, [item("History", "Cough"), *sections("Signed.", "")], ContentDate="20240202"),
        report(1, sections("Later.", ""), ContentDate="20240203", VerificationFlag="UNVERIFIED"),
        report(1, [item("Addendum", "Phoned.")], ContentDate="20240204"),
    ]
    assert list(study_texts([image], reports).values()) == ["Fall", "Signed.", ""]


def test_a_draft_or_a_dose_report_is_no_report(tmp_path):
    write_film(tmp_path / "1.dcm", 1)
    draft = structured_report(*drafts_of(tmp_path)[0], "abc123")
    assert not is_report(draft)
    del draft.Manufacturer, draft.SeriesDescription, draft.CodingSchemeIdentificationSequence
    assert not is_report(draft)
    items = sections("Clear.", "")
    assert is_report(report(1, items))
    assert not is_report(report(1, items, SOPClassUID=uid.XRayRadiationDoseSRStorage))
    assert not is_report(report(1, items, ConceptNameCodeSequence=code("126000", "Measurements")))
