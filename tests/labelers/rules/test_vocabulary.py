import pytest

from bical.data.findings import FINDINGS
from bical.errors import BicalError
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler

ADDITIONS = """
findings:
  Edema:
    named_by: [(wet|boggy) lung]
  Emphysema:
    named_by: [emphysema]
cues:
  negation: [no, zero]
ignored: [stent]
"""


def test_a_file_adds_phrases_findings_and_cues(tmp_path):
    path = tmp_path / "ours.yaml"
    path.write_text(ADDITIONS, encoding="utf-8-sig", newline="\r\n")
    texts = ["Wet lungs. Zero effusion. Stent.", "Emphysema", "No emphysema"]
    assert label_reports(RulesLabeler(), texts)["Edema"].isna().all()

    labels = label_reports(RulesLabeler(path), texts)
    assert tuple(labels) == (*FINDINGS, "Emphysema")
    assert [dict(row.dropna()) for _, row in labels.iterrows()] == [
        {"Edema": 1, "Pleural Effusion": 0},
        {"Emphysema": 1},
        {"No Finding": 1, "Emphysema": 0},
    ]


def test_the_version_follows_what_a_file_holds_and_not_its_layout(tmp_path):
    def version(text):
        (path := tmp_path / "ours.yaml").write_text(text)
        return RulesLabeler(path).version

    first = version("ignored: [stent]")
    assert first == version("# Ours\r\nignored:\r\n  - stent\r\n") != RulesLabeler().version
    assert first != version("ignored: [stent, wire]")


def test_a_sites_own_words_can_make_a_report_readable_and_normal(tmp_path):
    (path := tmp_path / "ours.yaml").write_text(
        "cues: {negation: [kein], notice: [printed on]}\ngrammar: {healthy: [pristine]}"
    )
    texts = ["Kein Pneumothorax.", "The lungs are pristine.", "Lungs clear. Printed on vellum."]
    before, after = (label_reports(RulesLabeler(p), texts, strict=True) for p in (None, path))
    assert before["No Finding"].fillna(9).tolist() == [9, 0, 0]
    assert after["No Finding"].tolist() == [1, 1, 1]


def test_a_file_adds_headings_abbreviations_and_words_to_correct(tmp_path):
    (path := tmp_path / "ours.yaml").write_text(
        "skipped_sections: [story]\nread_sections: [pictures]\n"
        "abbreviations: {pleural effusion: [pef]}\n"
        "findings: {Bulla: {named_by: [pneumatocele]}}\ngrammar: {often_misspelt: [pneumatocele]}"
    )
    labels = label_reports(RulesLabeler(path), ["Story: edema. Pictures: No pef. Pnuematocele."])
    assert dict(labels.iloc[0].dropna()) == {"Pleural Effusion": 0, "Bulla": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("findings: {pleural efusion: {named_by: [x]}}", "write 'Pleural Effusion'"),
        ("findings: {No Finding: {named_by: [x]}}", "takes no phrases"),
        ("findings: {Edema: {words: [x]}}", "findings.Edema.words is not a known key"),
        ("findings: {Edema: {named_by: wet}}", "should be a list"),
        ("grammar: {verbs: [x]}", "not one of the lists under grammar"),
        ("grammar: {nouns: [two words]}", "list of single words"),
        ("cues: {denial: [x]}", "not one of the cues"),
        ("ignored: ['(a|b']", "choices"),
        ("ignored: ['(a|)']", "1 to 16 words"),
        (f"ignored: ['{'(a|b)' * 40}']", "spellings"),
        ("ignored: [a]\nignored: [b]", "'ignored' twice"),
        ("- wet lung", "top level"),
        ("findings: [", "not valid YAML"),
        pytest.param("- " * 2000, "not valid YAML", id="nested"),
        pytest.param("#" * 1_000_001, "limit", id="large"),
        ("ignored: [œdème]", "UTF-8"),
        (None, "Cannot read"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, content, message):
    path = tmp_path / "ours.yaml"
    if content:
        path.write_text(content, encoding="cp1252")
    with pytest.raises(BicalError, match=message):
        RulesLabeler(path)
