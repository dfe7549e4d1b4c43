import pandas as pd
import pytest

from bical.data.sections import (
    Sections,
    choose_text,
    find_indication,
    find_mimic_sections,
    find_sections,
    read_sections,
)
from bical.data.settings import DataSettings

LONG = "The lungs are clear and the heart is normal in size."
CASES = {
    "banner and wraps": (
        "      FINAL REPORT\n EXAMINATION:  CHEST (PA AND LAT)\n \n INDICATION:  ___ with cough\n"
        " \n FINDINGS: \n \n Lungs are\n clear since ___.\n \n IMPRESSION: \n \n Normal.\n",
        "Lungs are clear since ___.",
        "Normal.",
    ),
    "Windows line ends": ("FINDINGS\r\nClear.\r\nIMPRESSION\r\nNormal.", "Clear.", "Normal."),
    "title case": (
        "Findings: Clear.\nImpression: Normal.\nRecommendation: CT.",
        "Clear.",
        "Normal.",
    ),
    "one line": ("FINDINGS: Clear. IMPRESSION: Normal.", "Clear.", "Normal."),
    "conclusion": ("FINDINGS: Clear.\nCONCLUSION: Normal.", "Clear.", "Normal."),
    "combined": ("FINDINGS AND IMPRESSION: Normal.", "", "Normal."),
    "with advice": ("IMPRESSION AND RECOMMENDATIONS: Mass.", "", "Mass."),
    "the referrer's": ("CLINICAL IMPRESSION: Pneumonia?\nFINDINGS: Clear.", "Clear.", ""),
    "the referrer's, later": ("FINDINGS: Clear.\n CLINICAL IMPRESSION: Flu.", "Clear.", ""),
    "repeated": ("FINDINGS:\nFINDINGS: A.\nCOMPARISON: None.\nFINDINGS: B.", "A. B.", ""),
    "repeated word for word": ("IMPRESSION: Normal.\nIMPRESSION: Normal.", "", "Normal."),
    "doubled": ("IMPRESSION: IMPRESSION: Normal.", "", "Normal."),
    "subheadings": (
        "FINDINGS:\n CHEST: Clear.\n SOFT TISSUES: Normal.\n NOTIFICATION: Dr. ___ was told.",
        "CHEST: Clear. SOFT TISSUES: Normal.",
        "",
    ),
    "a sentence with a colon": (
        "IMPRESSION:\n Compared with the prior study: stable, with these\n findings: a mass.",
        "",
        "Compared with the prior study: stable, with these findings: a mass.",
    ),
    "preliminary reading": (
        f" WET READ: ___\n IMPRESSION: Mass?\n{'_' * 70}\n   FINAL REPORT\n IMPRESSION: Normal.",
        "",
        "Normal.",
    ),
    "addendum first": (
        f"  FINAL ADDENDUM\n FINDINGS: Told.\n{'_' * 70}\n  FINAL REPORT\n FINDINGS: Clear.",
        "Clear.",
        "",
    ),
    "addendum last": (f"FINDINGS: Clear.\n{'_' * 70}\n FINAL ADDENDUM\n Told.", "Clear.", ""),
    "under a view": (f" PORTABLE CHEST:  {LONG}\n IMPRESSION: Normal.", LONG, "Normal."),
    "a view that only names the study": (" CHEST RADIOGRAPH:  ___.\n HISTORY: Cough.", "", ""),
    "findings beat a view": (f"CHEST, TWO VIEWS: {LONG}\nFINDINGS: Clear.", "Clear.", ""),
    "why it was asked for": (f"REASON FOR CHEST EXAM: {LONG}", "", ""),
    "no headings": (f"  FINAL REPORT\n {LONG}", "", ""),
    "empty": ("", "", ""),
}


@pytest.mark.parametrize(("report", "findings", "impression"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("as_given", [False, True])
def test_sections(report, findings, impression, as_given):
    assert find_sections(report, as_given=as_given) == (findings, impression)


@pytest.mark.parametrize(
    ("report", "findings", "impression"),
    [
        ("PRELIMINARY IMPRESSION: Mass?\nFINDINGS: A.\nIMPRESSION: B.", "A.", "B."),
        ("Preliminary impression: Mass? Final impression: B.", "", "B."),
        ("IMPRESSION (PRELIMINARY): Mass?\nIMPRESSION: B.", "", "B."),
        ("PRELIMINARY ER IMPRESSION: Mass?\nIMPRESSION: B.", "", "B."),
        ("PRELIMINARY REPORT\nFINDINGS: A.\nIMPRESSION: Mass?\nFINAL IMPRESSION: B.", "A.", "B."),
        ("FINDINGS: A.\nPRELIMINARY IMPRESSION: B.", "A.", "B."),
        ("PRELIMINARY FINDINGS: A.\nIMPRESSION: B.", "A.", "B."),
        ("PRELIMINARY REPORT\nFINDINGS: A.\nIMPRESSION: B.", "A.", "B."),
        ("FINDINGS: A.\nIMPRESSION: B.\nFINAL REPORT\nDictated by Dr C", "A.", "B."),
        ("Addendum: Told.\nFindings: A.\nImpression: B.", "A.", "B."),
        ("Hx - cough. Observations - A. Opinion - B.\nCorrection: C.", "A.", "B."),
        ("RADIOLOGY REPORT\nName: C\nFindings\nA.\nImpression\nB.", "A.", "B."),
        ("IMPRESSION:\nNO ACUTE\nFINDINGS.", "", "NO ACUTE FINDINGS."),
        ("FINDINGS: A. On further review, C.\nIMPRESSION: B.", "A. On further review, C.", "B."),
        ("IMPRESSION: B.\nPRELIMINARY IMPRESSION: Mass?", "", "B."),
        ("FINDINGS: A.\nPrior report: C.\nResult: D.", "A. Prior report: C. Result: D.", ""),
        ("FINDINGS: A.\nUpdate: C.\nIMPRESSION: B.", "A. Update: C.", "B."),
        ("FINDINGS: Surgical\ncorrection\nIMPRESSION: B.", "Surgical correction", "B."),
        ("FINDINGS: A. Revision wires. Heart: C.", "A. Revision wires. Heart: C.", ""),
    ],
)
def test_headings_as_other_hospitals_write_them(report, findings, impression):
    assert find_sections(report) == (findings, impression)


def test_as_given_keeps_the_text_of_published_and_stored_runs():
    report = "PRELIMINARY IMPRESSION: Mass?\nIMPRESSION: B.\nOpinion: C."
    assert find_sections(report, as_given=True) == ("", "Mass? B. Opinion: C.")


def slips(word):
    """`word` with each letter dropped, doubled, replaced, or swapped with the next."""
    for i, letter in enumerate(word):
        before, after = word[:i], word[i + 1 :]
        yield from (before + middle + after for middle in ("", letter * 2, "Q"))
        yield before + after[:1] + letter + after[1:]


def test_any_one_slip_in_a_heading_is_read_through():
    for heading in slips("FINDINGS"):
        assert find_sections(f"{heading}: A.\nIMPRESSION: B.") == ("A.", "B."), heading
    for heading in slips("IMPRESSION"):
        assert find_sections(f"FINDINGS: A.\n{heading}: B.") == ("A.", "B."), heading


def test_a_word_that_only_looks_like_a_heading_is_text():
    assert find_sections("FINDINGS: A.\nCOMPRESSION: B.") == ("A. COMPRESSION: B.", "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("findings-else-impression", ["F f.", "I.", "NA", ""]),
        ("findings", ["F f.", "", "NA", ""]),
        ("impression", ["I.", "I.", "", ""]),
        ("both", ["F f. I.", "I.", "NA", ""]),
    ],
)
def test_choose_text(text, expected):
    sections = pd.DataFrame(
        {"findings": [" F\n f. ", "___.", "NA", ""], "impression": ["I.", "I.", "", " "]}
    )
    assert choose_text(sections, DataSettings(text=text)).tolist() == expected


@pytest.mark.parametrize(
    ("report", "indication"),
    [
        (" INDICATION:  ___ with\n cough\n \n COMPARISON: None.\n FINDINGS: A.", "___ with cough"),
        ("CLINICAL HISTORY:\n\n Fall.\nREASON FOR EXAM: Pain.\nIMPRESSION: A.", "Fall. Pain."),
        ("HISTORY: Cough.\n \n The heart is enlarged.\n IMPRESSION: A.", "Cough."),
        ("HISTORY: Cough.\n PA AND LATERAL: The heart is enlarged.", "Cough."),
        ("History: Cough. Findings: The heart is enlarged.", "Cough."),
        ("FINDINGS: A.\nHISTORY: Now known to be a mass.", ""),
    ],
)
def test_the_indication_holds_nothing_that_the_radiologist_saw(report, indication):
    assert find_indication(report) == indication


@pytest.mark.parametrize(
    ("body", "findings", "impression"),
    [
        (
            "HISTORY: Cough.\n \n PA AND LATERAL: Clear.\n \n IMPRESSION: Normal.",
            "Clear.",
            "Normal.",
        ),
        ("FRONTAL AND LATERAL CHEST RADIOGRAPHS:\n Clear.", "Clear.", ""),
        ("AP UPRIGHT AND LAT: Clear.\n NOTE: Dr. ___ was told.", "Clear.", ""),
        ("CHEST, TWO VIEWS:\n \n INDICATION: Cough.\n FINDINGS: Clear.", "Clear.", ""),
        ("PORTABLE CHEST: ___.\n FINDINGS: Clear.", "Clear.", ""),
        ("TECHNIQUE: PA and lateral.\n FINDINGS:\n LUNGS: Clear.", "LUNGS: Clear.", ""),
        ("HISTORY: Cough.\n \n Lungs are\n clear.\n \n No mass.", "", "Lungs are clear. No mass."),
        ("CHEST ON ___\n \n Lungs are clear.", "", "Lungs are clear."),
        ("HISTORY: Cough.", "", ""),
    ],
)
def test_the_rules_of_mimics_authors(body, findings, impression):
    assert find_mimic_sections(f"     FINAL REPORT\n {body}\n") == (findings, impression)


@pytest.mark.parametrize(
    ("report", "findings", "impression"),
    [
        ("Clear.\n\nNo mass.", "Clear.\n\nNo mass.", ""),
        (f"  FINAL REPORT\n CHEST ON ___\n \n {LONG}", LONG, ""),
        ("HISTORY: Cough.\n \n Left mass.\n \n IMPRESSION: Cancer.", "Left mass.", "Cancer."),
        ("Left mass.\nImpression: Cancer.\nCOMMENT: Told.\n\nDr. ___", "Left mass.", "Cancer."),
        ("HISTORY: Pneumonia.", "", ""),
    ],
)
def test_text_under_no_heading_counts_as_findings(report, findings, impression):
    assert read_sections(report) == (findings, impression)


@pytest.mark.parametrize("findings", ["", "Clear.\nComparison: none.\n\nADDENDUM"])
@pytest.mark.parametrize("impression", ["", "1. Normal.\nRecommendation: CT."])
def test_what_a_reader_wrote_reads_back_whole(findings, impression):
    assert read_sections(Sections(findings, impression).with_headings()) == (findings, impression)


def test_the_findings_end_with_a_full_stop_before_the_impression():
    sections = pd.DataFrame({"findings": ["No effusion"], "impression": ["Pneumonia"]})
    assert choose_text(sections, DataSettings()).item() == "No effusion. Pneumonia"
