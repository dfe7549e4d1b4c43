import pandas as pd
import pytest

import bical
from bical.labelers import warn_if_unfamiliar
from bical.labelers.language import looks_foreign
from bical.labelers.rules import RulesLabeler

FOREIGN = [
    "Kein Pneumothorax.",
    "Pas de pneumothorax. Pas de cardiomégalie.",
    "Sin derrame ni neumotórax.",
    "Seios costofrênicos livres.",
    "Non versamento pleurico.",
    "Geen pneumothorax.",
    "Ingen pleuravätska.",
    "Пневмоторакса нет.",
    "Pneumothorax ausgeschlossen.",
    "两肺纹理清晰",
]
ENGLISH = [
    "No pneumothorax.",
    "Cardiomegaly",
    "ET and OG okay.",
    "Effusion -ve",
    "The nodule is seen en face. Discussed with Dr Müller.",
    "Normal.",
    "Pneumothorax. Dr Müller informed.",
    "5 µm nodule",
    "",
]


@pytest.mark.parametrize("text", FOREIGN + ENGLISH)
def test_a_short_text_is_told_by_its_words(text):
    assert looks_foreign(text) == (text in FOREIGN)


def test_the_warning_counts_the_texts(caplog):
    labels = bical.label(["The lungs are clear."] * 5 + FOREIGN[:2])
    assert labels.notna().any(axis=1).tolist() == [True] * 5 + [False] * 2
    assert "2 of 7 reports do not look English" in caplog.text
    assert warn_if_unfamiliar(RulesLabeler(), FOREIGN, "references")
    assert "10 of 10 references" in caplog.text


def test_english_gives_no_warning_and_a_wrong_column_does(caplog):
    rules = RulesLabeler()
    english = ["The lungs are clear.", "No acute cardiopulmonary process.", "Normal study."]
    assert not warn_if_unfamiliar(rules, english) and not warn_if_unfamiliar(rules, [])
    assert not caplog.text
    assert warn_if_unfamiliar(rules, ["CXR10", "images/chest_2.png", "lung_3.dcm"])
    assert "check the column" in caplog.text


def test_no_real_english_report_looks_foreign(real_data):
    reports = pd.read_csv(real_data / "labels" / "iu_human.csv")["text"].dropna()
    assert not reports.map(looks_foreign).any()
    assert pd.read_csv(real_data / "cases" / "german_french.csv")["text"].map(looks_foreign).all()


def test_a_language_that_is_on_no_list_cannot_be_read_either():
    texts = ["Hakuna tatizo kwenye mapafu", "FINDINGS: Regelrechte Darstellung.", "Mastectomy."]
    assert list(map(RulesLabeler().can_read, texts)) == [False, False, True]
