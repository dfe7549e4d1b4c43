"""Telling studies that are outside what a model learnt from."""

import numpy as np
import pandas as pd
import pytest

from bical.data.studies import Studies, Study, StudyImage
from bical.generator.drafts import ONLY_SUGGESTS, Draft, write_drafts
from bical.generator.familiarity import KnownImages, KnownKinds


def study(view="PA", age=50.0, machine="Maker One"):
    return Study((StudyImage("a.png", view, "a"),), "", age, machine)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (study("AP"), "view is AP"),
        (study(age=6), "child"),
        (study(machine="Maker Two"), "machine"),
    ],
)
def test_tags_put_a_study_outside_until_enough_of_its_kind_are_labelled(new, words):
    usual = (study(),) * 100
    assert words in KnownKinds.of(Studies((*usual, new))).doubt(new)
    assert KnownKinds.of(Studies(usual + (new,) * 20)).doubt(new) == ""
    assert KnownKinds.of(Studies(usual)).doubt(study("", None, "")) == ""


def test_a_shift_too_small_for_one_image_shows_in_a_batch():
    rng = np.random.default_rng(0)
    known = KnownImages.fit(rng.normal(size=(400, 9, 16)))
    new = rng.normal(size=(500, 9, 16))

    def warned(images, as_batch):
        return np.mean(np.array(known.doubts(known.scores(images), as_batch)) != "")

    assert warned(new, True) < 0.03
    assert warned(new + 0.3, False) < 0.5 and warned(new + 0.3, True) == 1
    assert warned(new[:1] + 3, True) == 1


def test_a_text_models_output_is_unchecked_and_is_withdrawn_for_a_doubtful_image():
    class Writer:
        def generate(self, studies):
            row = {"generated": "Edema.", "log_probability": -1.0, "findings": "Edema"}
            return pd.DataFrame([row] * len(studies))

    fine, doubtful = write_drafts(Writer(), Studies((study(),) * 2), doubts=["", "It is flat."])
    assert (fine.text, fine.checked, doubtful.text) == ("Edema.", False, "")
    assert doubtful.side_notes == ["Suggested, not stated: Edema."]
    assert (fine.doubt, doubtful.doubt) == ("", "It is flat.")


def test_a_generators_own_doubt_stands_unless_the_caller_has_one():
    class Doubter:
        def draft(self, studies, as_batch):
            return [Draft("Edema.").only_suggesting(f"As a batch: {as_batch}.")] * len(studies)

    drafts = write_drafts(Doubter(), Studies((study(),) * 2), doubts=["", "Flat."], as_batch=True)
    assert [draft.doubt for draft in drafts] == ["As a batch: True.", "Flat."]
    assert drafts[1].warning == f"Flat. {ONLY_SUGGESTS}"
