import textwrap

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bical.data.findings import FINDINGS
from bical.labelers.rules import RulesLabeler
from bical.labelers.rules.vocabulary_file import load_findings

SHORT = ["normal", "mediastinum", "heart", "lesion", "opacity", "edema", "consolidation"]
SHORT += ["pneumonia", "atelectasis", "ptx", "effusion", "pleura", "fracture", "device"]
SIGNS = {1: "+", 0: "-", -1: "?"}

# A sentence, and every label that it should get but No Finding. All are invented.
SENTENCES = """
No effusion, pneumothorax or consolidation | -effusion -ptx -consolidation
Pneumothorax is not seen | -ptx
No change in the effusion | +effusion
Effusion has resolved | -effusion
Cannot exclude pneumonia | ?pneumonia
No pneumothorax, but a small effusion | -ptx +effusion
Pericardial effusion |
Small pleural and pericardial effusions | +effusion
No pneumothorax, small left effusion | -ptx +effusion
No pneumothorax, large left effusion | -ptx +effusion
No pneumothorax, mild atelectasis or scarring | -ptx ?atelectasis ?opacity
No consolidation, large effusion, or pneumothorax | -consolidation -effusion -ptx
no focal consolidation large effusion or pneumothorax | -consolidation -effusion -ptx
no pneumothorax small left effusion | -ptx +effusion
No pneumothorax and the effusion is unchanged | -ptx +effusion
No pneumothorax, effusion persists | -ptx +effusion
No pneumothorax, heart enlarged | -ptx +heart
No pneumothorax is seen and cardiomegaly is present | -ptx +heart
No focal consolidation is seen to suggest pneumonia | -consolidation -pneumonia
No opacity concerning for pneumonia | -opacity -pneumonia
No opacity that could represent pneumonia | -opacity -pneumonia
No opacity consistent with pneumonia | -opacity -pneumonia
No consolidation, possible effusion | -consolidation ?effusion
No new consolidation or increased effusion | -consolidation -effusion
No pulmonary edema, pleural effusion, or pneumothorax is present | -edema -effusion -ptx
No evidence of pneumonia, CHF or effusion | -pneumonia -edema -heart -effusion
No acute process with mild cardiomegaly | +heart
No relevant change with persistent edema | +edema
No significant interval change in bilateral effusions or edema | +effusion +edema
Cardiomegaly without edema | +heart -edema
Lungs are clear without consolidation or edema | -consolidation -edema
The lungs are clear of consolidation | -consolidation
Neither effusion nor pneumothorax | -effusion -ptx
The radiograph did not show any pneumothorax | -ptx
Chest X-ray showing no infiltrates or effusion | -opacity -effusion
No pneumothorax after thoracentesis of the effusion | -ptx +effusion
Atelectasis rather than pneumonia | +atelectasis -pneumonia
The effusion, seen previously, has resolved | -effusion
Consolidation, atelectasis, and effusion have cleared | -consolidation -atelectasis -effusion
Cardiomegaly, effusion has resolved | +heart -effusion
Cardiomegaly and resolved edema | +heart -edema
The effusion is stable and the pneumothorax is no longer seen | +effusion -ptx
Interval resolution of the edema and the left effusion | -edema -effusion
Resolution of pneumothorax with residual effusion | -ptx +effusion
The effusion has nearly resolved | +effusion
The pneumonia has not resolved | +pneumonia
Near-complete resolution of the pneumothorax | +ptx
Resolving pneumonia | +pneumonia
A nodule that was not seen on the prior study | +lesion
The effusion has not changed | +effusion
Opacity may reflect atelectasis or pneumonia | +opacity ?atelectasis ?pneumonia
Opacity, likely atelectasis, but infection is not excluded | +opacity +atelectasis ?pneumonia
Basilar atelectasis, and infection is not excluded | +atelectasis ?pneumonia
Opacity representing atelectasis vs. pneumonia | +opacity ?atelectasis ?pneumonia
Atelectasis versus contusion | ?atelectasis
Atelectasis and/or consolidation | ?atelectasis ?consolidation
Left effusion/hemothorax | +effusion
Consolidation consistent with pneumonia | +consolidation +pneumonia
Opacity concerning for pneumonia | +opacity ?pneumonia
A small effusion may be present | ?effusion
Pneumonia is unlikely | ?pneumonia
Pneumothorax has been ruled out | -ptx
Pneumothorax cannot be ruled out | ?ptx
Right basal shadowing ?pneumonia | +opacity ?pneumonia
Evaluate for pneumonia |
If there is concern for fracture, obtain rib views |
In this patient with a history of lung cancer, there is an effusion | +effusion
History of CHF with new effusion | +effusion
The heart is enlarged | +heart
The heart is not enlarged | -heart
The heart is no longer enlarged | -heart
Heart size is top normal | -heart
Heart size is stable | ?heart
Heart size is stable and within normal limits | -heart
The heart is stable but mildly enlarged | +heart
Stable moderate enlargement of the cardiac silhouette | +heart
Heart size is mildly enlarged, mediastinum within normal limits | +heart -mediastinum
heart size normal mediastinum widened | -heart +mediastinum
Normal heart size and mediastinal contours | -heart -mediastinum
Normal heart size with enlarged pulmonary arteries | -heart
The heart, hila and mediastinum are unremarkable | -heart -mediastinum
The mediastinum is normal and the heart is enlarged | -mediastinum +heart
Enlarged heart and normal mediastinum | +heart -mediastinum
No mediastinal widening or pneumothorax | -mediastinum -ptx
No pneumothorax, mediastinal widening or effusion | -mediastinum -ptx -effusion
Mediastinal lymph node enlargement |
Chest radiograph showing an increased cardiothoracic ratio | +heart
The heart may be enlarged | ?heart
The left heart border is obscured by increased opacity | +opacity
Mild CHF | +edema ?heart
Vascular congestion without overt edema | ?edema
Soft tissue edema |
Vertebral body collapse |
Left lower lobe collapse | +atelectasis
Thyroid mass |
Mass effect on the trachea |
Multiple bilateral pulmonary nodules | +lesion
Biapical pleural thickening | +pleura
Healed rib fractures | +fracture
Fractured sternotomy wires |
Prominent interstitial markings | +opacity
Pulmonary oedema and a haemothorax | +edema +effusion
The tumour is no longer visualised | -lesion
No PTX, ETT in place | -ptx +device
ET tube terminates 4.5 cm above the carina | +device
The ETT and the NG tube have been removed | -device
Interval removal of the chest tube and the right IJ line | -device
Removal of the chest tube with a small pneumothorax | -device +ptx
Following chest tube removal, there is no pneumothorax | -device -ptx
Pneumothorax after the drain was removed | +ptx -device
Removal of the ETT and placement of a tracheostomy | +device
No pneumothorax following line placement, PICC unchanged | -ptx +device
Right PICC line without pneumothorax | +device -ptx
No pneumothorax with the chest tube on water seal | -ptx +device
The catheter should be withdrawn 2 cm | +device
Pneumothorax: none | -ptx
Pneumothorax: No | -ptx
Pneumothorax: There is no pneumothorax | -ptx
Pleural effusion: small, on the left | +effusion
Pleura: no effusion | -effusion
Lines and tubes: None | -device
Heart size: enlarged | +heart
Pneumothorax: none, effusion: present | -ptx +effusion
Chest: enlarged heart | +heart
Lungs: increased interstitial markings | +opacity
The effusion has now resolved | -effusion
Opacity, most prominent behind the heart | +opacity
The opacity behind the heart has increased | +opacity
The opacity in the left lung and the right lung has cleared | -opacity
There is an effusion and the left hemidiaphragm is not seen | +effusion
The base is not aerated due to atelectasis | +atelectasis
Blunting may be due to a small effusion | ?effusion
The heart is normal in size and the mediastinum is widened | -heart +mediastinum
the heart is normal in size the lungs are clear there is no effusion | -heart -effusion
no pneumothorax the heart is enlarged | -ptx +heart
the lungs are clear no effusion or pneumothorax mild cardiomegaly | -effusion -ptx +heart
The cardiomediastinal and hilar contours are within normal limits | -mediastinum
The cardiac, mediastinal and hilar contours appear stable | ?heart ?mediastinum
Cardiac silhouette size remains mildly enlarged | +heart
The heart size is at the upper limits of normal | -heart
Heart size is difficult to assess but appears enlarged | +heart
Moderate cardiomegaly is unchanged and there is no edema | +heart -edema
There is no pneumothorax or left pleural effusion | -ptx -effusion
No focal consolidation, sizeable pleural effusion or pneumothorax | -consolidation -effusion -ptx
No acute, displaced rib fractures | -fracture
Atelectasis, but superimposed pneumonia would be difficult to exclude | +atelectasis ?pneumonia
Could be atelectasis, aspiration or, in the right setting, pneumonia | ?atelectasis ?pneumonia
Previously seen edema has essentially resolved | -edema
The patient has been extubated and the nasogastric tube was removed | -device
No evidence of consolidation, collapse or pleural fluid | -consolidation -atelectasis -effusion
There is no appreciable pneumothorax on either side, nor an effusion | -ptx -effusion
No effusion in the left lung and no pneumothorax on the right | -effusion -ptx
Right chest tube remains in place with no definite pneumothorax | +device -ptx
Consolidation and effusion are not present | -consolidation -effusion
No focal consolidation in the lungs, small effusion | -consolidation +effusion
No consolidation, small nodules, or effusions | -consolidation -lesion -effusion
Heart/Mediastinum: Normal | -heart -mediastinum
Absent lung markings consistent with pneumothorax | +ptx
Removal of the previously seen ETT and NG tube | -device
NG tube tip is not seen | +device
A chest tube is no longer in place | -device
No effusion, basal atelectasis noted | -effusion +atelectasis
No signs of tension in the known right pneumothorax | +ptx
Borderline heart size | ?heart
The heart size is borderline | ?heart
The heart is borderline enlarged | +heart
Borderline cardiac enlargement | +heart
Heart size is borderline normal | -heart
The mediastinal contour is similar to before | ?mediastinum
Calcified nodule in the lingula |
Non-calcified pulmonary nodule | +lesion
Partially calcified nodule | +lesion
Patchy nodular densities | +lesion +opacity
Apical pleuroparenchymal scarring | +opacity
Left pleural scarring | +pleura
Presumed atelectasis | +atelectasis
Mitral annuloplasty ring | +device
Plate and screw fixation of the clavicle | +device
Fractured fixation screw | +device
Plate-like atelectasis | +atelectasis
"""
CASES = [line.split("|") for line in SENTENCES.strip().splitlines()]


@pytest.fixture(scope="module")
def rules():
    return RulesLabeler()


def read(rules, text):
    (labels,) = rules.label([text])
    return {
        SIGNS[label] + name for name, label in zip(SHORT, labels, strict=True) if label in SIGNS
    }


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_a_sentence_however_it_is_laid_out(rules, text, expected):
    wrapped = textwrap.fill(text.strip(), 20, break_on_hyphens=False, break_long_words=False)
    tokenised = text.lower().replace(",", " ,").replace("/", " / ") + " ."
    for form in (text, text.upper(), text.strip() + ".", tokenised):
        assert read(rules, form) - {"+normal"} == set(expected.split()), form
    if ":" not in text:
        assert read(rules, wrapped) - {"+normal"} == set(expected.split()), wrapped


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No left effusion. Possible right effusion.", "?effusion"),
        ("Possible effusion. Left effusion. No right effusion.", "+effusion"),
        ("No pneumothorax\nCardiomegaly", "-ptx +heart"),
        ("No pneumothorax.Cardiomegaly", "-ptx +heart"),
        ("pneumothorax: no\neffusion: yes\nedema: absent", "-ptx +effusion -edema"),
        ("Removal of the\nSwan-Ganz catheter.", "-device +normal"),
        ("INDICATION: Pneumonia. Effusion? FINDINGS: No effusion.", "-effusion +normal"),
        ("history: chf findings: no edema", "-edema +normal"),
        ("History: pneumonia. Small effusion.", "+effusion"),
        ("HISTORY: Cough. Known CHF.\n\nSmall effusion.", "+effusion"),
        ("Comparison: None. Small effusion. Impression: No edema.", "+effusion -edema"),
        (
            "          FINAL REPORT\n INDICATION:  ___ year old with\n pneumonia  // eval ptx\n \n"
            " COMPARISON:  ___\n \n FINDINGS: \n \n There is no focal\n consolidation or\n"
            " pneumothorax.  NG tube\n is in the stomach.\n",
            "-consolidation -ptx +device +normal",
        ),
        ("No focal\nconsolidation. IMPRESSION: Normal.", "-consolidation +normal"),
        ("No eﬀusion", "-effusion +normal"),
        ("", "+normal"),
        ("Pacemaker. No edema.", "+device -edema +normal"),
        ("Emphysema.", ""),
        ("Calcified nodule.", ""),
        ("Tortuous aorta. Mild spondylosis.", "+normal"),
        ("Possible hiatal hernia.", ""),
        ("No hernia.", "+normal"),
    ],
)
def test_a_whole_report(rules, text, expected):
    assert read(rules, text) == set(expected.split())


def test_upstream_samples_are_labelled_as_upstream_does(rules, real_data):
    samples = pd.read_csv(real_data / "labels" / "upstream_samples.csv")
    np.testing.assert_array_equal(rules.label(list(samples["text"])), samples[list(FINDINGS)])


def test_explanations_quote_the_report(rules):
    assert rules.explain("The Heart is enlarged. No large Effusions. May be oedema.") == [
        "Cardiomegaly positive: Heart … enlarged",
        "Pleural Effusion negative: No … Effusions",
        "Edema uncertain: May … oedema",
    ]


def test_a_megabyte_without_a_full_stop_is_read_to_its_end(rules):
    text = "no effusion or " * 70_000 + "edema but a pneumothorax"
    assert read(rules, text) == {"-effusion", "-edema", "+ptx"}


# One phrase of each meaning, so that every branch of the grammar meets every other.
PHRASES = {
    repr(meaning): " ".join(words) for words, meaning in load_findings().vocabulary.meanings.items()
}
LAYOUT = ["\n", ".", "history:", "addendum:", "x", "the", "of", "-", "(-)", "N", "<p>", "evid."]
PIECES = st.sampled_from([*PHRASES.values(), *LAYOUT]) | st.text(max_size=3)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(PIECES, max_size=12).map(" ".join))
def test_any_text_obeys_the_no_finding_rule(text):
    rules = RulesLabeler()
    labels = read(rules, text)
    rules.explain(text)
    rules.not_understood(text)
    if rules.normal([text])[0]:
        assert all(label[0] == "-" or label == "+normal" for label in labels)
    if "+normal" in labels:
        assert all(label[0] == "-" or label[1:] in ("normal", "device") for label in labels)
