"""Real architectures with a few thousand random weights, saved as model folders."""

import json
import string
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from bical.data.studies import Studies
from bical.generator import Context
from bical.generator.encoder_decoder.build import fit_tokenizer
from bical.generator.encoder_decoder.generator import EncoderDecoder
from bical.generator.encoder_decoder.settings import Architecture, Decoding, Recipe, Training

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SIZE = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
REPORTS = [
    "The lungs are clear.",
    "Small left pleural effusion with no pneumothorax.",
    "Cardiomegaly.",
    "A nodule lies in the right upper zone. The heart is normal in size.",
]


def write_models(folder):
    torch.manual_seed(0)
    pictures = {"image_size": 32, "patch_size": 8}
    vit = transformers.ViTConfig(**SIZE, **pictures, intermediate_size=64)
    for name, model in {
        "vit": transformers.ViTForImageClassification(vit),
        "dinov2": transformers.Dinov2Model(transformers.Dinov2Config(**SIZE, **pictures)),
    }.items():
        model.save_pretrained(folder / name)
        (folder / name / "preprocessor_config.json").write_text(json.dumps({"size": 32}))

    tokenizer = fit_tokenizer(REPORTS * 2, 400)
    end = tokenizer.eos_token_id
    config = transformers.GPT2Config(
        **SIZE, vocab_size=len(tokenizer), bos_token_id=end, eos_token_id=end
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder / "gpt2")
    tokenizer.save_pretrained(folder / "gpt2")

    letters = string.ascii_lowercase
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *letters]
    words += [f"##{letter}" for letter in letters]
    config = transformers.MegatronBertConfig(**SIZE, vocab_size=len(words), intermediate_size=64)
    transformers.MegatronBertModel(config).save_pretrained(folder / "megatron")
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "megatron")
    return folder


def write_images(folder, count, seed=0):
    """Coarse noise, so that each image is easy to tell from the others."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    paths = [folder / f"{number}.png" for number in range(count)]
    for path in paths:
        coarse = Image.fromarray(rng.integers(0, 256, (4, 4), dtype=np.uint8))
        coarse.resize((48, 40), Image.Resampling.NEAREST).save(path)
    return Studies.of(paths)


def recipe(models, preset, dropout=0.1, decoding=None, **training):
    """The presets' architectures, in miniature."""
    if preset == "small":
        shape = {"encoder": str(models / "dinov2"), "grid": 2, "width": 32, "layers": 1}
    else:
        shape = {"encoder": str(models / "vit"), "decoder": str(models / "gpt2")}
    return Recipe(
        Architecture(**shape, freeze_encoder=preset == "small", dropout=dropout),
        Training(**{"epochs": 2, "batch": 4, "learning_rate": 5e-3, "warmup_steps": 5} | training),
        decoding or Decoding(max_new_tokens=64),
    )


def open_generator(plan, runtime, seed=0, folder=None, findings=None):
    """`findings` turns guidance on. It has a row for each report that `fit` will be given."""
    plan = replace(plan, guidance=replace(plan.guidance, enabled=findings is not None))

    def label(texts, strict=False):
        return findings.assign(**{"No Finding": 0}) if strict else findings

    generator = EncoderDecoder(plan, Context(runtime, seed, label))
    if folder:
        generator.load(folder)
    return generator
