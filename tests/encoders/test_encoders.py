import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

from bical.compute.cache import cache_folder
from bical.compute.models import resolve_model
from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.encoders.image import ImageEncoder
from bical.encoders.pixels import Preprocessing
from bical.encoders.settings import Encoding
from bical.encoders.table import read_embeddings
from bical.encoders.text import TextEncoder
from bical.errors import BicalError
from tests.tiny import REPORTS, write_images

CPU = Runtime(device="cpu")


def test_image_features_are_the_class_token_and_pooled_patches(models, tmp_path):
    images = write_images(tmp_path, 6)
    pixels = [
        np.array(Image.open(p).resize((32, 32), Image.Resampling.BICUBIC)) for p in images.paths
    ]
    inputs = (torch.tensor(np.array(pixels))[:, None].repeat(1, 3, 1, 1) / 255 - 0.5) / 0.5
    with torch.no_grad():
        model = transformers.Dinov2Model.from_pretrained(models / "dinov2")
        states = model(inputs).last_hidden_state.numpy()
    encoder = ImageEncoder.pretrained(str(models / "dinov2"), Runtime(), grid=2)
    np.testing.assert_allclose(encoder.embed(images), states[:, 0], atol=1e-3)
    top_right = states[:, 1:].reshape(6, 4, 4, -1)[:, :2, 2:].mean((1, 2))
    np.testing.assert_allclose(encoder.features(images)[:, 2], top_right, atol=1e-3)


def test_bf16_features_are_close_to_fp32s_and_cached_apart(models, tmp_path):
    images, name = write_images(tmp_path, 6), str(models / "dinov2")
    exact = ImageEncoder.pretrained(name, CPU, grid=2).features(images)
    quick = ImageEncoder.pretrained(name, replace(CPU, encoder_precision="bf16"), grid=2)
    assert quick.prepare(images) == 6
    assert quick.features(images).dtype == np.float32
    assert 0 < np.abs(quick.features(images) - exact).max() < 0.1


def test_features_do_not_depend_on_the_number_of_cores(models, tmp_path, monkeypatch):
    images, found = write_images(tmp_path, 14), []
    for cores in ("1", "3"):
        monkeypatch.setenv("BICAL_ENCODING_THREADS", cores)
        monkeypatch.setenv("BICAL_CACHE", str(tmp_path / cores))
        found.append(ImageEncoder.pretrained(str(models / "dinov2"), CPU, 2).features(images))
    np.testing.assert_array_equal(*found)


def test_one_pass_also_gives_the_patch_features(models, tmp_path):
    images, name = write_images(tmp_path, 6), str(models / "dinov2")
    encoding, main = Encoding(name, (0.5,), None, 2), [study.images[0] for study in images]
    alone = ImageEncoder(encoding, CPU).encode(main)
    shutil.rmtree(cache_folder() / "arrays")
    embedded = ImageEncoder.pretrained(name, CPU, also=encoding).embed(images)
    shutil.rmtree(next(cache_folder().glob("arrays/image-features-*")))
    np.testing.assert_array_equal(embedded, ImageEncoder.pretrained(name, CPU).embed(images))

    for path in images.paths:
        Path(path).unlink()
    np.testing.assert_equal(ImageEncoder(encoding, CPU).encode(main), alone)


def test_a_folder_saved_by_a_processor_is_read_and_its_settings_are_fingerprinted(models, tmp_path):
    model = shutil.copytree(models / "dinov2", tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / "megatron")
    released, saved = resolve_model(str(model)).fingerprint, tmp_path / "saved"

    def save_processor(mean):
        size = {"height": 16, "width": 16}
        images = transformers.ViTImageProcessorPil(size=size, image_mean=[mean] * 3)
        transformers.VisionTextDualEncoderProcessor(images, tokenizer).save_pretrained(saved)
        shutil.copy(saved / "processor_config.json", model)
        return resolve_model(str(model)).fingerprint

    assert save_processor(0.25) == released
    assert Preprocessing.of_model(model).size == 32
    (model / "preprocessor_config.json").unlink()
    assert save_processor(0.75) != save_processor(0.25)
    assert Preprocessing.of_model(model) == Preprocessing(16, (0.25,) * 3, (0.5,) * 3)


def test_only_what_changed_is_embedded_again(models, tmp_path):
    model = shutil.copytree(models / "dinov2", tmp_path / "model")
    images = write_images(tmp_path / "images", 5)

    def computed(files, grid=0):
        return ImageEncoder.pretrained(str(model), CPU, grid).prepare(Studies.of(files))

    assert computed(images.paths[:3]) == 3
    assert computed(images.paths) == 2
    assert computed([shutil.copy(images.paths[0], tmp_path / "renamed.png")]) == 0
    shutil.copy2(write_images(tmp_path / "other", 1, seed=9).paths[0], images.paths[0])
    assert computed(images.paths) == 1
    assert computed(images.paths, grid=2) == 5
    transformers.Dinov2Model(transformers.AutoConfig.from_pretrained(model)).save_pretrained(model)
    assert computed(images.paths) == 5


def test_an_image_replaced_during_a_run_is_not_cached_under_its_old_digest(models, tmp_path):
    images = write_images(tmp_path, 2)
    write_images(tmp_path, 1, seed=9)
    with pytest.raises(BicalError, match="changed since the run began"):
        ImageEncoder.pretrained(str(models / "dinov2"), CPU).embed(images)


def test_a_text_is_the_mean_of_its_real_tokens(models):
    texts = [*REPORTS, "", "long " * 1000, REPORTS[0]]
    model = transformers.AutoModel.from_pretrained(models / "megatron")
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / "megatron")
    encoder = TextEncoder(str(models / "megatron"), Runtime())
    assert encoder.prepare(texts) == 6
    for text, vector in zip(texts, encoder.embed(texts), strict=True):
        with torch.no_grad():
            states = model(**tokenizer(text, return_tensors="pt", truncation=True, max_length=512))
        np.testing.assert_allclose(vector, states.last_hidden_state[0].mean(0), atol=1e-5)
    assert TextEncoder(str(models / "megatron"), CPU).prepare(texts) == 0


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "mpnet", "deberta-v2", "t5"])
def test_a_text_model_with_no_vocabulary_is_refused(tmp_path, kind):
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(BicalError, match="has no tokenizer"):
        TextEncoder(str(tmp_path), CPU).embed(REPORTS)


def test_a_text_model_that_lost_only_its_vocabulary_is_refused(models, tmp_path):
    model = shutil.copytree(models / "megatron", tmp_path / "model")
    (model / "tokenizer.json").unlink()
    with pytest.raises(BicalError, match="has no tokenizer"):
        TextEncoder(str(model), CPU).embed(REPORTS)


def test_a_model_that_lacks_weights_is_refused(models, tmp_path):
    model = shutil.copytree(models / "dinov2", tmp_path / "model")
    shutil.copy(models / "gpt2" / "model.safetensors", model)
    with pytest.raises(BicalError, match="lacks weights"):
        ImageEncoder.pretrained(str(model), CPU).embed(write_images(tmp_path, 1))


def test_a_table_of_embeddings_is_matched_by_id(tmp_path):
    path = tmp_path / "table.parquet"
    pd.DataFrame({"ID": ["b", "007", "c"], "embedding": [[1, 2], [3, 4], [5]]}).to_parquet(path)
    assert read_embeddings(path, ["007", "b"]).tolist() == [[3, 4], [1, 2]]
    with pytest.raises(BicalError, match="lacks 1 id"):
        read_embeddings(path, ["7", "b"])
    with pytest.raises(BicalError, match="one length"):
        read_embeddings(path, ["b", "c"])
