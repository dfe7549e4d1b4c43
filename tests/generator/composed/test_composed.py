"""The generator, with a tiny random encoder on a synthetic clinic."""

import shutil

import numpy as np
import pandas as pd
import pytest
import transformers

from bical.compute.runtime import Runtime
from bical.data.studies import Studies, Study
from bical.errors import BicalError
from bical.generator import PROBABILITY
from bical.generator.composed import patches
from bical.generator.composed.generator import Composed
from bical.generator.composed.tuning import TUNINGS, Tuning
from bical.generator.composed.vectors import fit_vectors
from bical.generator.drafts import names, write_drafts
from bical.generator.exported import open_export, write_export
from tests.generator.composed.world import (
    NORMAL,
    composed,
    studies_of,
    with_images,
    write_clinic,
    write_image,
)

EFFUSION = PROBABILITY + "Pleural Effusion"


@pytest.fixture(scope="module")
def trained(models, clinic):
    generator = composed(models)
    generator.fit(studies_of(clinic[:90]), clinic["report"][:90].tolist())
    return generator


@pytest.fixture(scope="module")
def new(clinic):
    return clinic[90:].reset_index(drop=True)


def blank_studies(folder, count):
    rng = np.random.default_rng(1)
    return Studies.of([write_image(folder / f"{n}.png", [], rng) for n in range(count)])


def test_it_finds_and_says_the_findings_of_new_studies(trained, new):
    drafts = trained.generate(studies_of(new))
    assert drafts["findings"].tolist() == new["findings"].tolist()
    # Raise Composed.version if this draft changes.
    assert (Composed.version, drafts["generated"][new["findings"] == "Cardiomegaly"].iloc[0]) == (
        1,
        "The heart is enlarged. The lungs are clear. No pleural effusion. Cardiomegaly.",
    )
    assert drafts.filter(like=PROBABILITY).shape[1] == 14 and (drafts["log_probability"] < 0).all()


def test_its_drafts_say_only_what_is_true_and_leave_the_rest_unassessed(trained, new):
    drafts = trained.draft(studies_of(new))
    for draft, real in zip(drafts, new["findings"], strict=True):
        assert {one.finding for one in draft.stated} <= set(real.split("; "))
        assert "Pneumothorax" in draft.not_assessed and "pneumothorax" not in draft.text
        assert not any(name in real for name in draft.denied)
    assert any(draft.stated for draft in drafts) and any(draft.denied for draft in drafts)
    assert trained.generate(studies_of(new))["stated"].tolist() == [names(d.stated) for d in drafts]


def test_a_site_names_further_critical_findings(models, clinic, new):
    generator = composed(models, critical=("pleural_effusion",))
    generator.fit(studies_of(clinic[:90]), clinic["report"][:90].tolist())
    denied = {name for draft in generator.draft(studies_of(new)) for name in draft.denied}
    assert denied and "Pleural Effusion" not in denied
    with pytest.raises(BicalError, match="names 'Efusion'"):
        composed(models, critical=("Efusion",)).fit(studies_of(new), new["report"].tolist())


def test_a_report_that_cannot_be_read_is_not_learnt_from(trained, models, clinic, new):
    german = "Kein Nachweis eines Infiltrats. Das Herz ist nicht vergrößert und die Lunge ist frei."
    generator = composed(models, pool=lambda: studies_of(clinic[:90]))
    generator.fit(studies_of(clinic[:95]), [*clinic["report"][:90], *[german] * 5])
    assert generator.generate(studies_of(new)).equals(trained.generate(studies_of(new)))


def test_a_study_gets_the_same_draft_alone_and_after_saving(trained, new, models, tmp_path):
    trained.save(tmp_path)
    loaded = composed(models, grid=2)
    loaded.load(tmp_path)
    alone = pd.concat([loaded.generate(studies_of(new[n : n + 1])) for n in range(4)])
    together = trained.generate(studies_of(new))[:4]
    pd.testing.assert_frame_equal(alone.reset_index(drop=True), together, atol=1e-3)
    assert "| Cardiomegaly |" in (tmp_path / "learnt.md").read_text()

    (tmp_path / "findings.npz").write_bytes(b"PK")
    with pytest.raises(BicalError, match="is damaged"):
        loaded.load(tmp_path)


def test_an_export_needs_no_cache_encoder_or_labeler(models, clinic, new, tmp_path, monkeypatch):
    encoder = shutil.copytree(models / "dinov2", tmp_path / "encoder")
    generator, studies = composed(models, encoder=str(encoder)), studies_of(new)
    told = Studies(tuple(Study(s.images, "Seen by Okafor") for s in studies_of(clinic[:60])))
    generator.fit(told, clinic["report"][:60].tolist())
    expected = generator.generate(studies)
    write_export("composed", generator, studies[:2], tmp_path / "first")

    shutil.rmtree(encoder)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    monkeypatch.setenv("BICAL_CACHE", str(tmp_path / "cache"))
    drafts = open_export(moved, Runtime(device="cpu")).generate(studies)
    pd.testing.assert_frame_equal(drafts, expected, atol=1e-3)
    stored = b"".join(path.read_bytes().lower() for path in moved.iterdir() if path.is_file())
    assert not any(word in stored for word in (b"okafor", b"march", b"basilar", b"mildly"))


def test_an_image_of_another_kind_is_unfamiliar(trained, new, tmp_path):
    other = write_image(tmp_path / "other.png", [], np.random.default_rng(0), lateral=True)
    assert "unlike" in trained.doubts(Studies.of([other]), as_batch=True)[0]
    assert sum(map(bool, trained.doubts(studies_of(new), as_batch=True))) <= 1


def test_dropout_passes_differ_and_repeat(trained, new):
    studies = studies_of(new[:3])
    passes = trained.generate_with_dropout(studies, 4, seed=1)
    assert passes["pass"].tolist() == [0, 1, 2, 3] * 3
    assert passes["log_probability"].nunique() == 12
    assert passes["generated"][::4].tolist() == trained.generate(studies)["generated"].tolist()
    assert passes.equals(trained.generate_with_dropout(studies, 4, seed=1))


def test_a_finding_that_only_the_lateral_shows(models, tmp_path):
    rng, has = np.random.default_rng(0), np.arange(60) % 3 == 0
    laterals = [
        write_image(tmp_path / f"side{n}.png", [(3, 3)] if has[n] else [], rng, lateral=True)
        for n in range(60)
    ]
    frontals = blank_studies(tmp_path, 60)
    studies = with_images(frontals, laterals, "LATERAL")
    reports = np.where(has, "Pleural effusion.", NORMAL).tolist()
    generator = composed(models)
    generator.fit(studies[:45], reports[:45])
    tagged = generator.generate(studies[45:])
    assert tagged[EFFUSION][has[45:]].min() > tagged[EFFUSION][~has[45:]].max()

    # With no views given, and the lateral first, the images still find their places.
    untagged = with_images(Studies.of(laterals[45:]), frontals.paths[45:], "")
    pd.testing.assert_frame_equal(generator.generate(untagged), tagged)
    assert write_drafts(generator, Studies.of(laterals[:1]))[0].warning

    blind = composed(models, other_views=False)
    blind.fit(studies[:45], reports[:45])
    assert blind.generate(studies[45:]).equals(blind.generate(frontals[45:]))


def test_a_damaged_further_image_is_absent_but_a_main_one_is_an_error(trained, new, tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n")
    studies = studies_of(new[:1])
    damaged = with_images(studies, [tmp_path / "cut.png"], "LATERAL")
    assert trained.generate(damaged).equals(trained.generate(studies))
    with pytest.raises(BicalError):
        trained.generate(Studies.of([tmp_path / "cut.png"]))


@pytest.mark.parametrize("used", [True, False])
def test_a_finding_that_only_the_indication_tells(models, tmp_path, used):
    has, studies = np.arange(60) % 3 == 0, blank_studies(tmp_path, 60)
    asked = np.where(has, "Follow up of effusions", "Cough")
    told = Studies(tuple(Study(s.images, text) for s, text in zip(studies, asked, strict=True)))
    generator = composed(models, indication=used)
    generator.fit(told[:45], np.where(has, "Pleural effusion.", NORMAL)[:45].tolist())
    gain = generator.generate(told[45:])[EFFUSION] - generator.generate(studies[45:])[EFFUSION]
    assert ((gain > 0) == has[45:]).all() if used else (gain == 0).all()


def test_rates_and_thresholds_follow_the_pool_when_the_labelled_are_skewed(models, tmp_path):
    """Half of the bright images have an effusion, and 3 in 4 of the labelled images are bright."""
    rng, bright = np.random.default_rng(0), np.arange(300) % 5 == 0
    paths = [
        write_image(tmp_path / f"{n}.png", [(3, 3)] if bright[n] else [], rng) for n in range(300)
    ]
    pool, has = Studies.of(paths), np.arange(300) % 10 == 0
    picked = np.r_[np.flatnonzero(bright), np.flatnonzero(~bright)[:20]]
    generator = composed(models, pool=lambda: pool)
    generator.fit(pool[picked], np.where(has, "Pleural effusion.", NORMAL)[picked].tolist())
    assert has[picked].mean() > 0.35
    assert generator.generate(pool)[EFFUSION].mean() == pytest.approx(0.1, abs=0.06)


def test_a_known_share_corrects_studies_that_were_chosen_by_their_reports(models, tmp_path):
    studies = blank_studies(tmp_path, 80)
    generator = composed(models, abnormal_share=0.1)
    generator.fit(studies[:60], ["Pleural effusion.", NORMAL] * 30)
    probabilities = generator.finding_probabilities(studies[60:])
    assert probabilities["Pleural Effusion"].mean() == pytest.approx(0.1, abs=0.04)


def test_a_finding_with_too_few_labels_is_never_ruled_out_or_stated_flatly(models, clinic, new):
    generator = composed(models, min_positives=100)
    generator.fit(studies_of(clinic[:90]), clinic["report"][:90].tolist())
    drafts, has = generator.generate(studies_of(new)), new["findings"].str.contains("Effusion")
    assert drafts["generated"][has].str.contains("effusion [check].", regex=False).all()
    assert not drafts["generated"][~has].str.contains("effusion").any()


def test_a_normal_impression_is_firm_only_if_misses_were_rare(models, tmp_path):
    table = write_clinic(tmp_path, 220, seed=1)
    studies, normal = studies_of(table), (table["findings"] == "").to_numpy()
    unseen = np.where(np.arange(220) % 4 == 0, " There is a rib fracture.", "")
    for reports, firm in ((table["report"], True), (table["report"] + unseen, False)):
        generator = composed(models)
        generator.fit(studies[:200], reports[:200].tolist())
        drafts = generator.generate(studies[200:])[normal[200:]]
        assert drafts["generated"].str.endswith(NORMAL).any() == firm


@pytest.mark.parametrize("count", [1, 2])
def test_a_single_report_is_enough_to_draft(models, clinic, new, count):
    generator = composed(models)
    generator.fit(studies_of(clinic[:count]), clinic["report"][:count].tolist())
    drafts = generator.generate(studies_of(new))
    assert drafts.notna().all(axis=None) and drafts["generated"].all()
    assert {draft.text for draft in generator.draft(studies_of(new))} == {""}


@pytest.mark.parametrize("kind", ["vit", "resnet", "swin", "siglip"])
def test_other_kinds_of_encoder(models, clinic, tmp_path, kind, monkeypatch):
    monkeypatch.setattr(patches, "FEWEST_IMAGES", 20)
    monkeypatch.setattr(patches, "_MOST_EPOCHS", 1)
    monkeypatch.setattr(patches, "_CASES_FOR_A_MAP", {"atelectasis": 1})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 3}
    sizes |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    configs = {
        "vit": transformers.ViTConfig(**sizes),
        "siglip": transformers.SiglipVisionConfig(**sizes),
        "resnet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
        "swin": transformers.SwinConfig(
            image_size=48, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=3
        ),
    }
    transformers.AutoModel.from_config(configs[kind]).save_pretrained(tmp_path)
    shutil.copy(models / "vit/preprocessor_config.json", tmp_path)
    generator = composed(models, encoder=str(tmp_path), pixels=48, patch_network="always")
    generator.fit(studies_of(clinic[:20]), clinic["report"][:20].tolist())
    assert generator.heat_maps(studies_of(clinic[:2])).shape == (2, 14, 12, 12)


def test_every_label_is_learnt_from_when_they_are_fitted_in_blocks(
    models, clinic, new, monkeypatch
):
    monkeypatch.setitem(TUNINGS, 2, Tuning(block=45))

    def fitted(reports):
        generator = composed(models)
        generator.fit(studies_of(clinic[:90]), reports)
        return generator.generate(studies_of(new))

    reports = clinic["report"][:90].tolist()
    written = fitted(reports)
    assert (written["findings"] == new["findings"]).mean() > 0.8
    for row in (0, 1):  # one of each block
        changed = fitted([*reports[:row], "There is a fracture.", *reports[row + 1 :]])
        assert (
            changed[PROBABILITY + "Fracture"].mean() > 2 * written[PROBABILITY + "Fracture"].mean()
        )


def test_a_fit_does_not_depend_on_the_fits_before_it(models, clinic, new):
    def probabilities(*rounds):
        fit_vectors.cache_clear()
        for rows in rounds:
            generator = composed(models, pool=lambda: studies_of(clinic[:90]))
            generator.fit(studies_of(clinic[rows]), clinic["report"][rows].tolist())
        return generator.finding_probabilities(studies_of(new))

    last = slice(10, 80)
    assert probabilities(slice(30), slice(20, 60), last).equals(probabilities(last))
