import shutil

import pandas as pd
import pytest

from bical.compute.cache import file_digests
from bical.data import verify
from bical.data.prepare import prepare
from bical.data.settings import DataSettings
from bical.data.studies import Studies
from bical.errors import BicalError
from tests.data.chests import write_chests
from tests.data.datasets.mimic_tree import write_mimic_tree
from tests.data.manifests import write_manifest

GIVEN = ["train"] * 4 + ["dev", "test"]


def never(*_):
    raise AssertionError("This was not needed.")


def run(path, scored="test", label=never, **settings):
    return prepare(path, DataSettings(**settings), scored, label)


def test_a_run_gets_the_pool_and_the_scored_split(tmp_path):
    path = write_manifest(tmp_path, 40, id=[f"{n:03}" for n in range(40, 0, -1)])
    test, validation = run(path).studies, run(path, "validation").studies
    assert test["split"].value_counts().to_dict() == {"train": 30, "test": 6}
    assert validation["split"].value_counts().to_dict() == {"train": 30, "validation": 4}
    assert len({*test["id"], *validation["id"]}) == 40
    assert run(path).left_out == {"in the validation split, which is not scored": 4}
    assert test["id"].is_monotonic_increasing
    assert test["digest"].is_unique


def test_validation_joins_the_pool_only_when_it_is_not_scored(tmp_path):
    path = write_manifest(tmp_path, 6, split=GIVEN)
    for scored, pool in (("test", 5), ("validation", 4)):
        studies = prepare(path, DataSettings(), scored, never, validation_in_pool=True).studies
        assert studies["split"].value_counts().to_dict() == {"train": pool, scored: 1}


def test_reports_do_not_decide_the_split(tmp_path):
    first = run(write_manifest(tmp_path, 40))
    second = run(write_manifest(tmp_path, 40, report="Other."))
    assert first.studies[["id", "split"]].equals(second.studies[["id", "split"]])
    assert first.fingerprint != second.fingerprint


def test_copies_of_an_image_stay_on_one_side(tmp_path):
    path = write_manifest(tmp_path, 40)
    for n in range(20):
        shutil.copy(tmp_path / f"images/{n}.png", tmp_path / f"images/{n + 20}.png")
    prepared = run(path, validation_share=0)
    assert prepared.studies["split"].tolist() == prepared.studies["split"][:20].tolist() * 2
    assert not prepared.left_out


def test_real_images_under_two_patients_stay_on_one_side(real_data):
    for seed in range(3):
        studies = run(
            real_data / "covid_cxr", seed=seed, validation_share=0, test_share=0.5
        ).studies
        assert (studies.groupby("digest")["patient_id"].nunique() > 1).any()
        assert studies.groupby("digest")["split"].nunique().max() == 1
        assert studies.groupby("patient_id")["split"].nunique().max() == 1


def test_the_pool_gives_up_what_a_given_split_also_scores(tmp_path):
    path = write_manifest(tmp_path, 6, split=GIVEN, patient_id=list("abcdaB"))
    shutil.copy(tmp_path / "images/3.png", tmp_path / "images/5.png")
    prepared = run(path)
    assert prepared.studies["id"].tolist() == ["000", "002", "005"]
    assert prepared.left_out["its patient or image is also in the test split"] == 2
    assert run(path, "validation").studies["id"].tolist() == ["001", "002", "003", "004"]
    kept = run(path, keep_leaks=True)
    assert len(kept.studies) == 5 and kept.notes[-1].endswith("(data.keep_leaks): 2.")


def test_as_given_takes_the_listed_views_and_a_resumed_run_keeps_detected_ones(tmp_path):
    images = write_chests(tmp_path / "chests", "LFLFF")
    columns = {"study_id": list("aabcd"), "view": ["PA", "PA", "lateral", "", ""]}
    path = write_manifest(tmp_path, 5, image=images, split=[*GIVEN[:4], "test"], **columns)
    assert run(path).studies["id"].tolist() == ["001", "003", "004"]
    listed = run(path, as_given=True)
    assert listed.studies["id"].tolist() == ["000", "002", "003", "004"]
    detecting = DataSettings(as_given=True, detect_views=True)
    assert prepare(path, detecting, "test", never).studies["id"][0] == "001"
    resumed = prepare(path, detecting, "test", never, stored=listed.studies)
    assert resumed.whole_study_fingerprint == listed.whole_study_fingerprint


def test_validation_is_taken_from_train_only_when_it_is_scored(tmp_path):
    path = write_manifest(tmp_path, 22, split=["train"] * 20 + ["test"] * 2)
    assert (run(path).studies["split"] == "train").sum() == 20
    studies = run(path, "validation").studies
    assert studies["split"].value_counts().to_dict() == {"train": 18, "validation": 2}
    assert studies["id"].max() == "019"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"split": "train"}, "test split has no study"),
        ({"split": "test"}, "no pool"),
        ({"report": ""}, r"no report text \(4\)"),
    ],
)
def test_nothing_to_train_or_score_on_is_named(tmp_path, columns, message):
    with pytest.raises(BicalError, match=message):
        run(write_manifest(tmp_path, **columns))


def test_images_without_reports_are_refused(tmp_path):
    write_manifest(tmp_path)
    with pytest.raises(BicalError, match="no reports"):
        run(tmp_path / "images")


def test_unreadable_images_are_named_together_or_skipped_and_counted(tmp_path):
    path = write_manifest(tmp_path, 6, split=GIVEN)
    missing, empty, cut, _, unused, _ = (tmp_path / f"images/{n}.png" for n in range(6))
    missing.unlink()
    unused.unlink()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:70])
    with pytest.raises(BicalError, match=r"3 of 5 images .*data\.skip_unreadable") as caught:
        run(path)
    assert caught.value.details.splitlines() == [
        f"{missing}: missing",
        f"{empty}: empty",
        f"{cut}: cut off or damaged",
    ]
    skipped = run(path, skip_unreadable=True)
    assert skipped.studies["id"].tolist() == ["003", "005"]
    assert list(skipped.left_out.values()) == [1, 1, 1, 1]


def test_the_fingerprint_follows_content_and_not_place(tmp_path, monkeypatch):
    before = run(write_manifest(tmp_path / "a", 6, id=None, split=GIVEN)).fingerprint
    moved = (tmp_path / "a").rename(tmp_path / "b")
    with monkeypatch.context() as patch:
        patch.setattr(verify, "decode", never)  # Verified content is remembered.
        assert run(moved).fingerprint == before
    shutil.copy(moved / "images/4.png", moved / "images/0.png")
    assert run(moved).fingerprint != before


def test_a_subset_uses_the_labeler_only_where_the_data_has_no_labels(tmp_path):
    def label(reports):
        return pd.DataFrame({"Edema": [float(report == "Edema.") for report in reports]})

    columns = {"split": ["train"] * 40 + ["test"] * 4, "report": ["Edema.", *["Clear."] * 3] * 11}
    for labels, labeler in (({}, label), ({"Edema": [1, 0, 0, 0] * 11}, never)):
        prepared = run(write_manifest(tmp_path, 44, **columns, **labels), label=labeler, subset=0.2)
        pool = prepared.studies.query("split == 'train'")
        assert pool["report"].value_counts().to_dict() == {"Clear.": 6, "Edema.": 2}
        assert (len(prepared.studies), prepared.left_out) == (12, {"outside data.subset": 32})
        assert prepared.subset["finding"].tolist() == ["Edema"]


def test_the_papers_subset_is_a_tenth_of_mimic_alone(tmp_path):
    tenth = run(write_mimic_tree(tmp_path / "mimic"), subset="paper", as_given=True)
    pool = (tenth.studies["split"] == "train").sum()
    assert pool == round((pool + tenth.left_out["outside data.subset"]) / 10) > 0
    assert run(write_manifest(tmp_path / "other", 20), subset="paper").subset is None


def two_view_manifest(folder, **columns):
    """Three studies, each listed as its lateral and then its frontal image."""
    usual = {"study_id": list("aabbcc"), "view": ["LL", "PA"] * 3, "report": "Clear."}
    return write_manifest(folder, 6, split=["train"] * 4 + ["test"] * 2, **usual | columns)


def test_a_study_has_its_further_images_and_its_indication(tmp_path):
    path = two_view_manifest(tmp_path, why=["Cough", "", "", "", "", "Fall"])
    studies = Studies.from_table(run(path, columns={"indication": "why"}).studies)
    assert [study.indication for study in studies] == ["Cough", "", "Fall"]
    files = [str(tmp_path / f"images/{n}.png") for n in (1, 0)]
    assert studies.members[0].images == tuple(
        zip(files, ["PA", "LL"], file_digests(files), strict=True)
    )
    assert run(path, unit="image").studies["other_images"].tolist() == [[]] * 6


def test_further_images_never_stop_a_run(tmp_path):
    path = two_view_manifest(tmp_path)
    (tmp_path / "images/0.png").unlink()
    cut = tmp_path / "images/2.png"
    cut.write_bytes(cut.read_bytes()[:70])
    prepared = run(path)
    assert list(map(len, prepared.studies["other_images"])) == [0, 0, 1]
    assert "Further images that cannot be read, and are left out: 2." in prepared.notes


def test_only_the_whole_study_fingerprint_follows_further_images_and_indications(tmp_path):
    first = run(two_view_manifest(tmp_path / "a"))
    changed = [
        run(two_view_manifest(tmp_path / "b", indication="Cough")),
        run(two_view_manifest(tmp_path / "c", view=["RL", "PA"] * 3)),
    ]
    moved = (tmp_path / "a").rename(tmp_path / "moved")
    assert run(moved).whole_study_fingerprint == first.whole_study_fingerprint
    shutil.copy(moved / "images/2.png", moved / "images/0.png")
    changed.append(run(moved))
    assert {prepared.fingerprint for prepared in changed} == {first.fingerprint}
    assert len({prepared.whole_study_fingerprint for prepared in [first, *changed]}) == 4
