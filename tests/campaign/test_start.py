import json
import shutil

import pytest
from PIL import Image
from pydicom import uid

from bical.campaign.advance import advance
from bical.campaign.answers import submit, undo
from bical.campaign.changes import add_images
from bical.campaign.ledger import Ledger
from bical.campaign.start import campaign_settings, describe_plan, start
from bical.data.intake import Filters
from bical.data.io.tables import read_table
from bical.data.studies import Studies
from bical.errors import BicalError
from bical.store import CampaignFolder
from tests.campaign.world import (
    begin,
    command,
    pick,
    reports,
    settings,
    sheet,
    write_dicom,
    write_manifest,
)
from tests.data.chests import write_chests
from tests.tiny import write_images


def test_headers_filter_the_pool_and_every_file_is_counted(tmp_path, models):
    data = tmp_path / "pacs"
    odd = {
        "report": {"pixels": False, "Modality": "SR"},
        "ct": {"Modality": "CT"},
        "knee": {"BodyPartExamined": "KNEE"},
        "hand": {"BodyPartExamined": "", "StudyDescription": "XR Left Hand"},
        "side": {"ViewPosition": "LL"},
        "described": {"ViewPosition": "", "SeriesDescription": "Chest lateral"},
        "child": {"PatientAge": "018M"},
        "teen": {"PatientAge": "", "PatientBirthDate": "20020602", "StudyDate": "20200601"},
        "old": {"PatientAge": "091Y"},
        "kept-ageless": {"PatientAge": "000Y", "BodyPartExamined": ""},
        "kept-burned": {"BurnedInAnnotation": "YES"},
        "kept-capture": {"SOPClassUID": uid.SecondaryCaptureImageStorage},
        "kept-two-views": {"ViewPosition": "", "SeriesDescription": "PA and lateral"},
    }
    for number, (name, tags) in enumerate(odd.items(), 10):
        write_dicom(data / name, number, **tags)
    write_dicom(data / "a-lateral", 1, ViewPosition="LATERAL")
    write_dicom(data / "kept-frontal", 1)
    for visit in range(3):
        write_dicom(data / f"visit{visit}", 2, StudyInstanceUID=f"1.2.{visit}")
    write_dicom(data / "cut.dcm", 3)
    (data / "cut.dcm").write_bytes((data / "cut.dcm").read_bytes()[:-100])
    (data / "notes.txt").write_text("Exported on Monday")

    filters = Filters(min_age=18, max_age=90, per_patient=2)
    admitted = start(tmp_path / "c", data, settings(models), filters, test=1)
    assert admitted.left_out == {
        "not an image": 2,
        "not a radiograph": 1,
        "not a chest": 2,
        "lateral only": 2,
        "younger than 18": 2,
        "older than 90": 1,
        "unreadable: cut off or damaged": 1,
        "over the cap for its patient": 1,
    }
    studies = Ledger.read(CampaignFolder(tmp_path / "c")).studies
    assert admitted.studies == 7 and studies.index.str.match("kept|visit").all()
    assert len(read_table(tmp_path / "c/left-out.csv")) + 8 == len(list(data.iterdir()))
    known = studies.loc["kept-frontal", ["patient_id", "study_id", "view", "accession"]]
    assert known.tolist() == ["MRN00001", "1.2.826.99.1", "PA", "00770001"]
    (lateral,) = studies.at["kept-frontal", "other_images"]
    assert (lateral["image"], lateral["view"]) == (str(data / "a-lateral"), "LATERAL")
    assert [note[-3:] for note in admitted.notes if "burned-in" in note] == [" 2."]
    assert "Studies of unknown age, kept: 1." in admitted.notes


def test_the_test_sample_is_whole_patients_drawn_whatever_is_reported(tmp_path, models):
    ids, samples = [f"s{n:02}" for n in range(40)], []
    patients = [f"p{n // 2}" for n in range(40)]
    for name, given in (("none", [""] * 40), ("some", ["Clear."] * 20 + [""] * 20)):
        data = write_manifest(tmp_path / name, ids, patient_id=patients, report=given)
        ledger = Ledger.read(begin(tmp_path / f"{name}-c", data, models, "batch=5", budget=30))
        assert ledger.studies.groupby("patient_id")["split"].nunique().max() == 1
        samples.append(ledger.usable("test").tolist())
    assert samples[0] == samples[1] and len(samples[0]) == 10
    assert len(ledger.answers) == 20 and ledger.budget_left == 30
    assert not set(ledger.reports("train").index) & set(samples[1])


def test_a_given_split_is_kept_but_its_leaks_are_not(tmp_path, models):
    split = ["test", "train", "train", "train", "val", "train"]
    data = write_manifest(tmp_path, list("abcdef"), split=split, patient_id=list("pPqrst"))
    shutil.copy(tmp_path / "0.png", tmp_path / "5.png")
    admitted = start(tmp_path / "c", data, settings(models))
    assert admitted.left_out["its patient is in the test sample"] == 2
    found = Ledger.read(CampaignFolder(tmp_path / "c")).studies["split"].to_dict()
    assert found == {"a": "test", "c": "train", "d": "train"}


def test_the_budget_is_spent_exactly_and_unusable_studies_are_free(tmp_path, models):
    write_images(tmp_path / "images", 30)
    campaign = begin(tmp_path / "c", tmp_path / "images", models, "batch=4", budget=15, test=6)
    sizes, test = [], set(Ledger.read(campaign).usable("test"))
    while any(Ledger.read(campaign).next_sizes()):
        batch = pick(campaign)
        picks = [row["id"] for row in batch.picks]
        assert not test & set(picks)
        sizes.append((len(picks), len(test & set(batch.ids))))
        if batch.number == 1:
            submit(campaign, sheet(tmp_path / "a.csv", {picks[0]: "Unusable"}), "me")
    assert sizes == [(4, 4), (4, 2), (2, 0)] and len(Ledger.read(campaign).asked) == 16
    assert "2 are left" in command("campaign", "budget", campaign.path, 17)


def test_new_images_join_the_pool_but_never_a_test_patients(hospital, tmp_path, models):
    before = Ledger.read(hospital).studies
    (tested,) = before.loc[before["split"] == "test", "patient_id"]
    write_dicom(tmp_path / "pacs/new", 50)
    write_dicom(tmp_path / "pacs/follow-up", 51, PatientID=tested)
    write_dicom(tmp_path / "pacs/knee", 52, BodyPartExamined="KNEE")
    admitted = add_images(hospital, tmp_path / "pacs", settings(models))
    assert admitted.left_out == {"not a chest": 1, "its patient is in the test sample": 1}
    assert Ledger.read(hospital).unasked("train").tolist() == ["new"]
    assert add_images(hospital, tmp_path / "pacs", settings(models)).studies == 0
    assert Ledger.read(hospital).studies.drop(index="new").equals(before)


def test_a_study_gains_a_later_view_once_and_finds_it_again(hospital, tmp_path, models):
    def further_images():
        others = Ledger.read(hospital).studies["other_images"]
        return [other["image"] for study in others for other in study]

    write_dicom(tmp_path / "later/side", 0, ViewPosition="LL")
    write_dicom(tmp_path / "later/stranger", 60, ViewPosition="LL")
    for _ in range(2):
        admitted = add_images(hospital, tmp_path / "later", settings(models))
        assert (admitted.studies, admitted.left_out) == (0, {"lateral only": 1})
        assert further_images() == [str(tmp_path / "later/side")]
    (tmp_path / "later").rename(tmp_path / "moved")
    admitted = add_images(hospital, tmp_path / "moved", settings(models))
    assert "Images found again in a new place: 1." in admitted.notes
    assert further_images() == [str(tmp_path / "moved/side")]


def test_further_images_follow_their_study_unless_they_are_unreadable(tmp_path, models):
    columns = {"study_id": list("aabbccdd"), "indication": ["", "Cough"] + [""] * 6}
    split = ["train"] * 4 + ["test"] * 2 + ["val"] * 2
    data = write_manifest(tmp_path, list("12345678"), split=split, **columns)
    (tmp_path / "3.png").write_bytes(b"damaged")
    admitted = start(tmp_path / "c", data, settings(models))
    assert admitted.left_out == {
        "unreadable: not a PNG, JPEG, TIFF or DICOM image, or cut off": 1,
        "in the data's validation split": 1,
        "its study was left out": 1,
    }
    studies = Studies.from_table(Ledger.read(CampaignFolder(tmp_path / "c")).studies)
    assert [(len(s.images), s.indication) for s in studies] == [(2, "Cough"), (1, ""), (2, "")]


def test_a_second_folder_may_reuse_names_but_a_manifest_may_not_reuse_ids(tmp_path, models):
    write_images(tmp_path / "may", 5)
    write_images(tmp_path / "june", 5, seed=1)
    campaign = begin(tmp_path / "c", tmp_path / "may", models)
    assert add_images(campaign, tmp_path / "june", settings(models)).studies == 5
    data = write_manifest(tmp_path / "july", ["x"], seed=2, report=["Clear."])
    command("campaign", "add", campaign.path, data, "--set", "data.encoding=cp1252")
    assert reports(campaign) == {"x": "Clear."}
    with pytest.raises(BicalError, match="other images under 1 of these ids"):
        add_images(campaign, write_manifest(tmp_path / "late", ["x"], seed=3), settings(models))
    undo(campaign, None, "me")
    assert reports(campaign) == {} and len(Ledger.read(campaign).studies) == 11


def test_moved_images_are_named_and_found_again(hospital, tmp_path, models):
    (tmp_path / "pacs").rename(tmp_path / "archive")
    with pytest.raises(BicalError, match="6 of the campaign's images are missing") as refused:
        advance(hospital, pick=False)
    assert "Surname" not in str(refused.value) and "Surname3" in refused.value.details
    assert add_images(hospital, tmp_path / "archive", settings(models)).studies == 0
    advance(hospital, pick=False)


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ([], {"budget": 3, "test": 3}, "leaves none of a budget of 3"),
        ([], {"test": 8}, "Too little is left"),
        (["strategies=full-tune"], {}, "picks no batches"),
        (["data.subset=0.5"], {}, "data.subset"),
        (["generator.encoder=/nowhere"], {}, "not a model folder"),
    ],
)
def test_a_mistake_starts_nothing(tmp_path, models, overrides, options, message):
    write_images(tmp_path / "images", 8)
    with pytest.raises(BicalError, match=message):
        begin(tmp_path / "c", tmp_path / "images", models, *overrides, **options)
    assert not (tmp_path / "c").exists()


def test_a_start_that_fails_at_its_end_can_be_tried_again(tmp_path, models, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    data = write_manifest(tmp_path / "data", list("abcde"), report="Clear.")
    with monkeypatch.context() as patch, pytest.raises(BicalError, match="disk is full"):
        patch.setattr("bical.campaign.start.write_table", full_disk)
        begin(tmp_path / "c", data, models)
    assert len(reports(begin(tmp_path / "c", data, models))) == 5


def test_a_campaign_is_not_started_over_and_a_newer_one_is_refused(campaign, tmp_path, models):
    with pytest.raises(BicalError, match="is a campaign already"):
        begin(campaign.path, tmp_path / "data", models)
    campaign.record_file.write_text(json.dumps(campaign.record() | {"format_version": 99}))
    with pytest.raises(BicalError, match="newer bical"):
        CampaignFolder.open(campaign.path)


def test_a_changed_pretrained_model_is_refused_until_the_work_is_deleted(tmp_path, models):
    shutil.copytree(models / "dinov2", tmp_path / "dinov2")
    write_images(tmp_path / "images", 5)
    pick(campaign := begin(tmp_path / "c", tmp_path / "images", tmp_path))
    (tmp_path / "dinov2/preprocessor_config.json").write_text('{"size": 16}')
    with pytest.raises(BicalError, match="dinov2 has changed"):
        advance(campaign, pick=False)
    shutil.rmtree(campaign.work.path)
    advance(campaign, pick=False)


def test_with_no_options_the_plan_fits_the_pool_and_says_what_it_cannot_show(tmp_path, models):
    write_images(tmp_path / "images", 90)
    encoder = f"composed.encoder={models / 'dinov2'}"
    said = command("campaign", "init", tmp_path / "c", tmp_path / "images", "--set", encoder)
    ledger = Ledger.read(CampaignFolder(tmp_path / "c"))
    assert (ledger.settings.generator.kind, ledger.settings.strategies) == (
        "composed",
        ("novelty",),
    )
    assert (ledger.record["budget"], ledger.settings.batch, len(ledger.usable("test"))) == (
        90,
        10,
        30,
    )
    assert "No budget was given, so it is 90" in said and "in 6 batches of up to 10" in said
    assert "A test sample of 30 cannot" in said and "±18 points" in said

    given = begin(tmp_path / "d", tmp_path / "images", models, "batch=100", budget=95, test=5)
    assert "in 1 batch of up to 100" in describe_plan(Ledger.read(given))[0]


def test_init_refuses_several_strategies_however_they_are_given(tmp_path):
    (config := tmp_path / "settings.yaml").write_text("strategies: [random, typiclust]")
    both = "random,typiclust"
    for options in (["--set", f"strategies={both}"], ["--strategy", both], ["--config", config]):
        with pytest.raises(BicalError, match="one strategy, but you gave random, typiclust"):
            command("campaign", "init", tmp_path / "campaign", tmp_path, *options)
    assert not (tmp_path / "campaign").exists()
    assert campaign_settings("small", config, [], strategy="random").strategies == ("random",)


def test_a_manifest_gives_accessions_and_patients_whatever_they_equal(tmp_path, models):
    ids, numbers = list("abcde"), [f"00{n}" for n in range(5)]
    data = write_manifest(tmp_path, ids, study_id=ids, patient_id=ids, **{"Accession No": numbers})
    admitted = start(tmp_path / "c", data, settings(models))
    assert not any("no patient id" in note for note in admitted.notes)
    studies = Ledger.read(CampaignFolder(tmp_path / "c")).studies
    assert studies["accession"].tolist() == numbers and studies["patient_id"].tolist() == ids


def test_flat_images_are_named_and_the_image_folder_is_not_kept(tmp_path, models):
    write_images(tmp_path / "images", 5)
    Image.new("L", (32, 32), 255).save(tmp_path / "images/3.png")
    (tmp_path / "t.csv").write_text("image\n" + "".join(f"{n}.png\n" for n in range(5)))
    with pytest.raises(BicalError, match=r"data\.image_folder"):
        start(tmp_path / "c", tmp_path / "t.csv", settings(models))
    chosen = settings(models, f"data.image_folder={tmp_path / 'images'}")
    start(tmp_path / "c", tmp_path / "t.csv", chosen)
    listed = read_table(tmp_path / "c/to-check.csv").to_numpy().tolist()
    assert listed == [[str(tmp_path / "images/3.png"), "nearly flat"]]
    assert Ledger.read(CampaignFolder(tmp_path / "c")).settings.data.image_folder is None


def test_detected_laterals_are_left_out_of_a_plain_folder(tmp_path, models):
    write_chests(tmp_path / "images", "FFFFLL")
    admitted = start(tmp_path / "c", tmp_path / "images", settings(models))
    assert (admitted.studies, admitted.left_out) == (4, {"lateral only": 2})
