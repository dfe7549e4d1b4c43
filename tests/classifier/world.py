"""Synthetic reports in which one word decides each label, and a tiny BERT that knows the words."""

import numpy as np
import pandas as pd
import torch
import transformers

from bical.classifier.building import train_folder
from bical.classifier.examples import read_splits
from bical.classifier.folder import ClassifierFolder
from bical.classifier.settings import resolve_classifier

FILLER = "the heart lungs are clear stable left right small mild normal is and with seen"
PLANTED = {"Effusion": "effusion", "Hernia": "hernia"}
OTHERS = "findings impression history comparison : . maybe positive negative"


def write_encoder(folder, kind=transformers.BertModel, **config):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s"]
    words += [*FILLER.split(), *OTHERS.split(), *PLANTED.values()]
    torch.manual_seed(0)
    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    shape = kind.config_class(**size, vocab_size=len(words), intermediate_size=32, **config)
    kind(shape).save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


def reports(count=120, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        found = {name: int(rng.random() < 0.3) for name in PLANTED}
        words = [*rng.choice(FILLER.split(), 6), *(PLANTED[name] for name in found if found[name])]
        rows.append({"text": " ".join(rng.permutation(words)) + ".", **found})
    return pd.DataFrame(rows)


def write(table, folder, name="table.csv"):
    table.to_csv(folder / name, index=False)
    return folder / name


def overrides(encoder):
    training = ["training.min_steps=0", "training.epochs=3", "training.learning_rate=0.003"]
    splits = ["table.validation=0.15", "table.test=0.15"]
    return [f"model.encoder={encoder}", "runtime.device=cpu", *training, *splits]


def settings(encoder, *changes, **table):
    return resolve_classifier("small", None, [*overrides(encoder), *changes], **table)


def no_page(*_, **__):
    """Stands in for the page's writer, which takes longer than a tiny training."""


def train(table, folder, chosen, overwrite=False, page=no_page):
    splits = read_splits(table, chosen)
    return train_folder(splits, chosen, ClassifierFolder(folder), page, overwrite)


def command(*arguments):
    """Run `bical` in this process, letting its errors through."""
    from typer.testing import CliRunner

    from flows.cli import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
