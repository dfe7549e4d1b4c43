"""Learning a site's sentences, and composing drafts from them."""

import re
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from bical.data.findings import FINDINGS
from bical.errors import BicalError
from bical.generator.composed.composer import compose
from bical.generator.composed.learning import learn_wording, misread
from bical.generator.composed.sentences import is_normal, split_sentences, trim, without_details
from bical.generator.composed.wording import SiteWording, read_site_file
from tests.generator.composed.world import label

ABNORMAL = list(FINDINGS[1:])
NORMAL = (
    "Heart size and mediastinal contours are normal. The lungs are clear. There is no focal "
    "consolidation, pleural effusion, or pneumothorax. No acute bony abnormality. "
    "No active disease."
)
REPORTS = [
    *[NORMAL] * 9,
    *["The mediastinum is unremarkable. Heart size is normal. No active disease."] * 2,
    *["Read by Dr. Okafor. No change since 2019. The XXXX are intact. Lungs remain clear."] * 9,
    "The heart is again mildly enlarged. Stable cardiomegaly.",
    "There is a small effusion in the left lung base. Small bilateral pleural effusions.",
    "A small left pleural effusion is present. There is a 9 mm nodule. Right PICC tip in the SVC.",
    "Mr Brown has pneumonia. Two old left rib fractures. Patchy right upper lobe airspace opacity.",
]


def learn(reports=REPORTS, assessed=ABNORMAL, site=None, label=label, headings=None):
    return learn_wording(reports, label(reports), assessed, label, site or SiteWording(), headings)


def site_file(tmp_path, content):
    path = tmp_path / "site.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_site_file(path)


@pytest.fixture(scope="module")
def wording():
    return learn()


def test_a_normal_draft_is_in_the_sites_words_and_anatomical_order():
    backwards = " ".join(reversed(split_sentences(NORMAL)))
    assert compose(learn([backwards] * 3), firm=True).text == NORMAL


def test_a_finding_takes_the_place_of_what_it_contradicts(wording):
    draft = compose(wording, ["Pleural Effusion", "Cardiomegaly"])
    assert draft.findings == (
        "The heart is enlarged. The mediastinum is unremarkable. "
        "No focal consolidation or pneumothorax. A pleural effusion is present. "
        "No acute bony abnormality."
    )
    assert draft.impression == "Cardiomegaly. Pleural effusion."


def test_every_pair_of_findings_is_read_back_and_never_denied(wording):
    pairs = [list(pair) for size in (1, 2) for pair in combinations(ABNORMAL, size)]
    drafts = [compose(wording, pair).text for pair in [*pairs, ABNORMAL]]
    for pair, draft in zip([*pairs, ABNORMAL], drafts, strict=True):
        sentences = label(split_sentences(draft))[ABNORMAL]
        assert list(sentences.columns[sentences.isin([1, -1]).any()]) == pair, draft
        assert not (sentences[pair] == 0).any(axis=None), draft
        assert "active disease" not in draft
        if {"Lung Opacity", "Edema", "Pneumonia", "Atelectasis", "Lung Lesion"} & set(pair):
            assert "clear" not in draft and "No focal consolidation" not in draft


def test_a_hedge_is_read_as_uncertain(wording):
    read = label([compose(wording, hedged=[finding]).text for finding in ABNORMAL])[ABNORMAL]
    assert (np.diag(read) == -1).all() and not (read == 1).any(axis=None)


def test_a_marked_finding_is_still_read_as_stated(wording):
    drafts = [compose(wording, [finding], marked=[finding]).text for finding in ABNORMAL]
    assert all(draft.count(" [check].") == 2 for draft in drafts)
    assert ((label(drafts)[ABNORMAL] == 1) == np.eye(len(ABNORMAL))).all(axis=None)


def test_nothing_of_another_patient_is_kept(wording):
    invented = r"okafor|brown|xxxx|\d|change|remain|again|stable|small|mild|left|right|bilateral"
    invented += r"|two|old|rib|picc|lobe|base|patchy|effusions"
    assert not re.search(invented, str(asdict(wording)), re.IGNORECASE)


@pytest.mark.parametrize(
    "sentence",
    [
        "No new consolidation.",
        "The lungs are clear, Mrs Hill.",
        "No left pneumothorax.",
        "Pleural effusion without pneumothorax.",
        "The heart is normal at 12 cm.",
        "The ___ are normal.",
        "Heart size is upper normal.",
        "Is the heart normal?",
    ],
)
def test_these_are_not_normal_sentences(sentence):
    assert not is_normal(sentence)


@pytest.mark.parametrize(
    ("sentence", "plain"),
    [
        ("There is a small opacity in the right lower lobe.", "There is an opacity."),
        ("Lungs: Mild bibasilar atelectasis.", "Atelectasis."),
        ("There is an old fracture.", "There is a fracture."),
        ("A 3 cm mass.", None),
    ],
)
def test_details_are_taken_out(sentence, plain):
    assert without_details(sentence) == plain


@pytest.mark.parametrize(
    ("sentence", "trimmed"),
    [
        ("No edema, effusion, or pneumothorax seen.", "No edema or pneumothorax seen."),
        ("There are no effusions or pneumothorax.", "No pneumothorax."),
        ("Pleura: No effusion or pneumothorax.", "Pleura: No pneumothorax."),
        ("Clear lungs without effusion or edema.", "Clear lungs without edema."),
        ("No pleural or pericardial effusion.", None),
        ("No effusion.", None),
    ],
)
def test_a_denied_list_loses_an_item(sentence, trimmed):
    assert trim(sentence, lambda text: "effusion" in text) == trimmed


def test_the_impression_is_cautious_unless_it_may_be_firm(wording):
    assert compose(wording).impression == "No definite active disease."
    assert compose(wording, firm=True).impression == "No active disease."


def test_what_is_not_assessed_is_not_denied():
    draft = compose(learn(assessed=["Pleural Effusion"])).text
    assert "No pleural effusion." in draft
    assert "pneumothorax" not in draft and "consolidation" not in draft


def test_headings_follow_the_reports_and_other_sections_are_not_read():
    report = (
        "INDICATION: No pneumothorax.\nFINDINGS:\nLungs: Clear.\nHeart: Normal size.\n"
        "IMPRESSION:\n1. No acute process."
    )
    assert compose(learn([report] * 3), firm=True).text == (
        "FINDINGS: Heart: Normal size. Lungs: Clear.\nIMPRESSION: No acute process."
    )
    assert "FINDINGS" not in compose(learn([report] * 3, headings=False)).text


def test_reports_with_nothing_to_reuse_still_give_a_draft():
    wording = learn(["Herz normal groß.", ""])
    assert compose(wording).findings.startswith("The heart is normal in size.")
    assert not misread(wording, label)


def test_a_sites_own_findings_are_stated_and_not_contradicted():
    words = {"hiatal_hernia": "hiatal hernia", "Emphysema": "emphysema", "Urgent": "urgent"}

    def classifier(texts):
        """It gives 0 to whatever a text does not state."""
        return pd.DataFrame(
            {name: [float(word in text.lower()) for text in texts] for name, word in words.items()}
        )

    reports = [*[NORMAL] * 4, "A large hiatal hernia is present.", "Emphysema.", "Urgent."]
    wording = learn(reports, list(words), label=classifier)
    hernia, emphysema, urgent = (compose(wording, [name]).text for name in words)
    assert "A hiatal hernia is present. The lungs are clear." in hernia
    assert "mediastinal contours are normal" not in hernia
    assert "There is emphysema." in emphysema and "clear" not in emphysema
    assert "normal." not in urgent and "clear" not in urgent
    assert not misread(wording, classifier)


def test_a_sites_file_comes_before_what_is_learnt(tmp_path):
    site = site_file(
        tmp_path,
        "Normal:\n"
        "  Findings: PA and lateral views. Lungs fine. No PTX. Heart not enlarged. Normal chest.\n"
        "  impression: Nothing abnormal\n"
        "sentences:\n"
        "  cardiomegaly: The cardiac shadow is enlarged.\n"
        "  pneumothorax: {impression: 'Pneumothorax: please call.'}\n",
    )
    wording = learn(site=site)
    assert compose(wording, firm=True).text == (
        "PA and lateral views. Lungs fine. No PTX. Heart not enlarged. Normal chest. "
        "Nothing abnormal."
    )
    assert "Normal chest" not in compose(wording).text
    assert compose(wording, ["Cardiomegaly"]).findings == (
        "PA and lateral views. Lungs fine. No PTX. The cardiac shadow is enlarged."
    )
    draft = compose(wording, ["Pneumothorax"])
    assert "PTX" not in draft.text and draft.impression == "Pneumothorax: please call."


def test_the_learnt_wording_can_be_given_back_as_a_sites_file(wording, tmp_path):
    again = learn(site=site_file(tmp_path, wording.as_site_file()))
    assert (again.template, again.statements, again.conclusions) == (
        wording.template,
        wording.statements,
        {},
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(tmp_path, encoding):
    content = "normal:\r\n  impression: Négatif.\r\n".encode(encoding)
    assert site_file(tmp_path, content).impression == "Négatif."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "should hold the keys normal, sentences"),
        ("The lungs are clear.", "should hold the keys normal, sentences"),
        ("normal:\n  finding: Clear.", "has the key 'finding'"),
        ("normal:\n\tfindings: Clear.", "line 2 is not valid YAML"),
        ("normal:\n  findings:\n  - Lungs: clear.", "holds a colon in quotes"),
        ("normal:\n  impression: Négatif.".encode("cp1252"), "Save it as UTF-8"),
        ("sentences: [a]", "a finding's name on each line"),
        ("sentences:\n  Big heart: Large.", "which the labeler does not know"),
        ("a:\n" + "- " * 2000, "nested too deeply"),
        ("#" * 200_000, "larger than 100 kB"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, content, cause):
    with pytest.raises(BicalError, match=cause):
        learn(site=site_file(tmp_path, content))
