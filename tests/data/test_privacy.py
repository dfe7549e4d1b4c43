import pandas as pd
import pytest
from PIL import Image, PngImagePlugin
from pydicom import uid

from bical.data import privacy
from bical.labelers.rules import RulesLabeler
from tests.campaign.world import write_dicom

IS_WORD = RulesLabeler().knows


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("Seen by Dr. Example.", "Seen by [removed]."),
        ("Jane Example has an effusion.", "[removed] has an effusion."),
        ("Seen with Jane White.", "Seen with [removed]."),
        ("EXAMPLE, JANE: cough", "[removed]: cough"),
        ("Mr J. Exemple Núñez, fever", "[removed], fever"),
        ("name: jane example; cough", "[removed]; cough"),
        ("Patient: EXAMPLE. Clear.", "[removed]. Clear."),
        ("MRN: 4471. Clear.", "[removed]. Clear."),
        ("Clear. H1234567", "Clear. [removed]"),
        ("DOB 01/02/1950", "[removed]"),
        ("As in AB-77 of quixote.", "As in [removed] of [removed]."),
        ("See study 0090817", "See study [removed]"),
        ("Known to Small.", "Known to [removed]."),
        ("Small effusion, and a small nodule.", None),
        ("Swan Ganz catheter. Kerley B lines. CTR 0.55, 12 mm nodule since 2019.", None),
        ("Right Lower Lobe Pneumonia. MR is advised. Dr. XXXX was told.", None),
    ],
)
def test_names_and_record_numbers_are_found_and_removed(text, redacted):
    known = ["AB-77", "Quixote", "Small", "90817", ""]
    assert privacy.redact(text, known, IS_WORD) == (redacted or text)
    assert bool(privacy.find_identifier(text, known, IS_WORD)) == bool(redacted)


def test_a_study_is_known_by_its_ids_headers_and_file_names(tmp_path):
    write_dicom(side := tmp_path / "Sancho/images/side.dcm", 1, PatientName="Panza^Teresa")
    study = {"image": "/data/chest/quixote_90817.png", "other_images": [{"image": str(side)}]}
    known = privacy.known_identifiers(study | {"patient_id": "AB-77"}, IS_WORD)
    assert {"quixote", "90817", "sancho", "Panza", "Teresa", "MRN00001", "AB-77"} <= known
    assert not {"chest", "images", "png", "data"} & known


def test_an_id_is_shown_only_if_it_tells_nothing_of_the_patient():
    shown = [("cxr-1", "cxr-1.png", "p1"), ("cxr-2", "cxr-2.png", "cxr-2")]
    shown += [(f"cxr-{n}", f"Quixote_{n}.png", "90817263") for n in range(3, 9)]
    hidden = [("a/1.png", "a/1.png", ""), ("1.png~0123abcd", "1.png", ""), ("MRN7", "2.png", "")]
    hidden += [("quixote_a", "Quixote_a.png", ""), ("90817-2", "3.png", "0090817")]
    studies = pd.DataFrame(shown + hidden, columns=["id", "image", "patient_id"])
    studies["image"] = "/data/" + studies["image"]
    ids = privacy.public_ids(studies, pd.Series("hidden", studies.index))
    assert ids.tolist() == [row[0] for row in shown] + ["hidden"] * len(hidden)
    named = studies[2:8].assign(id=[f"Quixote_{n}" for n in range(3, 9)])
    assert set(privacy.public_ids(named, pd.Series("hidden", named.index))) == {"hidden"}


def test_burned_in_text_is_known_or_suspected_from_the_header(tmp_path):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    cases = [({}, [False, False]), (capture, [True, False])]
    cases += [({"BurnedInAnnotation": "YES"}, [True, True])]
    cases += [(capture | {"BurnedInAnnotation": "NO"}, [False, False])]
    for number, (tags, expected) in enumerate(cases):
        write_dicom(path := tmp_path / f"{number}.dcm", number, **tags)
        assert [privacy.has_burned_in_text(path, sure) for sure in (False, True)] == expected


def test_a_copy_has_the_pixels_and_no_metadata(tmp_path):
    (comments := PngImagePlugin.PngInfo()).add_text("Patient", "Quixote")
    Image.linear_gradient("L").save(tmp_path / "a.png", pnginfo=comments)
    privacy.copy_image(tmp_path / "a.png", tmp_path / "b.png")
    assert b"Quixote" not in (tmp_path / "b.png").read_bytes()
    assert Image.open(tmp_path / "b.png").tobytes() == Image.linear_gradient("L").tobytes()


def test_few_anonymised_texts_are_suspected(real_data):
    studies = pd.read_csv(real_data / "iu_cxr" / "manifest.csv").drop_duplicates("study_id")
    studies = studies.astype({"patient_id": str})
    assert privacy.public_ids(studies, studies["view"]).equals(studies["id"])
    for column in ("report", "indication"):
        found = [privacy.find_identifier(text, (), IS_WORD) for text in studies[column].dropna()]
        assert sum(map(bool, found)) < 0.01 * len(found)
