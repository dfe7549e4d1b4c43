import numpy as np

import bical
from bical.labelers import label_reports
from bical.labelers.rules import RulesLabeler


class Lengths:
    name, version, findings = "lengths", "1", ("Long", "Never")

    def __init__(self):
        self.seen = []

    def label(self, texts):
        self.seen += texts
        return np.array([[len(text) > 1, np.nan] for text in texts])


def test_each_text_is_labelled_once_for_each_version():
    labeler = Lengths()
    assert list(label_reports(labeler, ["aa", "c", "aa"])["Long"]) == [1, 0, 1]
    labels = label_reports(labeler, ["b", "aa"])
    np.testing.assert_array_equal(labels, [[0, np.nan], [1, np.nan]])
    assert labeler.seen == ["aa", "c", "b"]

    labeler.version = "2"
    label_reports(labeler, ["aa"])
    assert labeler.seen[3:] == ["aa"]


def test_no_texts_give_an_empty_table_with_the_columns():
    assert label_reports(Lengths(), []).shape == (0, 2)


def test_a_person_is_not_told_chexperts_no_finding():
    texts = ["Lungs clear.", "Tube in the right main bronchus.", "Lungs clear. Swallowed battery."]
    assert label_reports(RulesLabeler(), texts)["No Finding"].tolist() == [1, 1, 1]
    assert label_reports(RulesLabeler(), texts, strict=True)["No Finding"].tolist() == [1, 0, 0]
    assert bical.label(texts)["No Finding"].fillna(9).tolist() == [1, 9, 9]


def test_a_labeler_with_no_such_column_gets_its_normal_from_the_rules():
    class Blind(Lengths):
        def label(self, texts):
            return np.array([["!" in text, np.nan] for text in texts])

    texts = ["Normal.", "Normal!", "Scoliosis.", "Kein Erguss.", ""]
    normal = label_reports(Blind(), texts, strict=True)["No Finding"]
    assert normal.fillna(9).tolist() == [1, 0, 0, 0, 9]
