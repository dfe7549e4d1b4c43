"""The chest-trained encoders, as tiny random models. Their real weights are never run."""

import json
import shutil

import httpx
import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from PIL import Image

from bical.compute.models import resolve_model
from bical.compute.runtime import Runtime
from bical.config.resolve import resolve_settings
from bical.config.stored import read_stored_settings, stored_settings
from bical.encoders.chest_trained import (
    PHOTOGRAPH_DEPTHS,
    default_depths,
    recognise,
    training_data_notes,
)
from bical.encoders.image import ImageEncoder
from bical.encoders.settings import Encoding
from bical.errors import BicalError
from tests.release.surface import command
from tests.tiny import write_images

RAD_DINO, STANFORD = "microsoft/rad-dino", "StanfordAIMI/dinov2-base-xray-224"
MEDSIGLIP = "google/medsiglip-448"
TINY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}


def square(side):
    return {"height": side, "width": side}


def dinov2(side):
    config = transformers.Dinov2Config(**TINY, image_size=side, patch_size=14)
    model = transformers.Dinov2Model(config)
    return model, model.layernorm


def siglip(side):
    tower = TINY | {"intermediate_size": 16}
    vision = tower | {"image_size": side, "patch_size": 14}
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=tower, vision_config=vision)
    )
    return model, model.vision_model.post_layernorm


# The architecture, the size and the processor of each. Stanford's mean and spread are BLIP's.
PUBLISHED = {
    RAD_DINO: (
        dinov2,
        518,
        transformers.BitImageProcessorPil(
            size={"shortest_edge": 518},
            crop_size=square(518),
            image_mean=[0.5307] * 3,
            image_std=[0.2583] * 3,
        ),
    ),
    STANFORD: (dinov2, 224, transformers.BlipImageProcessorPil(size=square(224))),
    MEDSIGLIP: (siglip, 448, transformers.SiglipImageProcessorPil(size=square(448))),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_features_are_the_patches_that_the_publishers_example_gives(name, tmp_path):
    build, side, processor = PUBLISHED[name]
    torch.manual_seed(0)
    model, final_norm = build(side)
    gain, shift = (torch.nn.init.uniform_(p, 1, 2) for p in final_norm.parameters())
    folder = tmp_path / "renamed"
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    assert recognise(str(folder)) is recognise(name) is not None

    # A square image, since bical squashes where RAD-DINO's processor crops.
    images = write_images(tmp_path, 1)
    Image.open(images.paths[0]).resize((600, 600)).save(tmp_path / "square.png")
    images, cells = images.of([tmp_path / "square.png"]), side // 14
    inputs = processor(Image.open(images.paths[0]).convert("RGB"), return_tensors="pt")
    with torch.no_grad():
        tokens = getattr(model, "vision_model", model)(**inputs).last_hidden_state
        # The findings model standardises each feature, so the final gain and shift are left out.
        patches = ((tokens[:, -(cells**2) :] - shift) / gain).reshape(1, cells, cells, -1)

    def features(pixels, grid):
        encoding = Encoding(str(folder), default_depths(str(folder)), pixels, grid)
        return ImageEncoder(encoding, Runtime(device="cpu")).features(images)

    np.testing.assert_allclose(features(None, cells), patches, atol=0.02)
    assert features(112, 5).shape == (1, 5, 5, 16)


@pytest.mark.parametrize(
    "name", [f"{RAD_DINO}@main", "microsoft/rad-dino-maira-2", "/models/RAD_DINO/", STANFORD]
)
def test_a_chest_trained_encoder_is_known_by_its_name(name):
    assert default_depths(name) == (1.0,)


def test_naming_the_encoder_sets_its_layers_and_stored_settings_keep_theirs():
    new = stored_settings(resolve_settings(overrides=[f"composed.encoder={RAD_DINO}"]))
    assert new["composed"]["depths"] == [1.0]
    old = {"composed": {"encoder": RAD_DINO, "depths": [0.33, 0.5, 0.67]}}
    assert read_stored_settings(old).composed.depths == (0.33, 0.5, 0.67)


def test_other_encoders_and_broken_folders_are_read_in_their_middle(models, tmp_path):
    broken = shutil.copytree(models / "dinov2", tmp_path / "rad-dino" / "broken")
    (broken / "preprocessor_config.json").write_text(json.dumps([]))
    for name in (
        "facebook/dinov2-base",
        "google/siglip-base-patch16-224",
        models / "dinov2",
        broken,
    ):
        assert default_depths(str(name)) == PHOTOGRAPH_DEPTHS
        assert training_data_notes(str(name), ["00000002_000.png"]) == []


@pytest.mark.parametrize(
    ("data_set", "file", "seen_by"),
    [
        ("NIH ChestX-ray14", "images/00012345_001.png", [RAD_DINO]),
        ("MIMIC-CXR", "s5/0a1b2c3d-00000000-11111111-22222222-33333333.jpg", list(PUBLISHED)),
        ("CheXpert", "train/patient00001/study1/view1_frontal.jpg", [RAD_DINO, STANFORD]),
        ("PadChest", f"0/{'12345' * 9}_00-123-456.png", [RAD_DINO, STANFORD]),
        ("IU X-Ray", "images/CXR1_1_IM-0001-3001.png", []),
        ("A hospital", "20240131_001.dcm", []),
    ],
)
def test_images_that_an_encoder_was_trained_on_are_pointed_out(data_set, file, seen_by):
    for name in PUBLISHED:
        (note,) = training_data_notes(name, [f"/data/{file}", "/data/other.png"])
        assert (f"trained on {data_set}, and 1 of these 2" in note) == (name in seen_by)
        assert ("If your images come from" in note) == (name not in seen_by)


def test_a_gated_model_is_refused_with_the_way_to_get_it(monkeypatch):
    def refuse(**request):
        raise GatedRepoError("401", response=httpx.Response(401, request=httpx.Request("GET", "/")))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(BicalError, match=f"is gated: accept its terms at .*/{MEDSIGLIP}, and"):
        resolve_model(MEDSIGLIP)


def test_the_layers_follow_an_encoder_that_is_edited_into_printed_settings(tmp_path):
    def depths(*options):
        printed = command("settings", *options).replace("facebook/dinov2-small", RAD_DINO)
        (tmp_path / "all.yaml").write_text(printed)
        return resolve_settings(config=tmp_path / "all.yaml").composed.depths

    assert depths() == (1.0,)
    assert depths("--set", "composed.depths=0.5") == (0.5,)
