"""With a small random network in the published checkpoint's layout."""

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertModel

from bical.errors import BicalError
from bical.labelers import label_reports, load_labeler
from bical.labelers.settings import LabelerSettings

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "no", "effusion", "edema", "mild", "."]
HEADS = (
    "Enlarged Cardiomediastinum,Cardiomegaly,Lung Opacity,Lung Lesion,Edema,Consolidation,"
    "Pneumonia,Atelectasis,Pneumothorax,Pleural Effusion,Pleural Other,Fracture,"
    "Support Devices,No Finding"
)


@pytest.fixture
def published(tmp_path):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        initializer_range=1.0,
    )
    config.save_pretrained(tmp_path / "bert")
    (tmp_path / "bert" / "vocab.txt").write_text("\n".join(WORDS))
    network = torch.nn.Module()
    network.bert = BertModel(config).eval()
    network.linear_heads = torch.nn.ModuleList(torch.nn.Linear(16, n) for n in [4] * 13 + [2])
    return network


def load(weights, folder):
    saved = {"epoch": 3, "model_state_dict": {f"module.{k}": v for k, v in weights.items()}}
    torch.save(saved, folder / "chexbert.pth", _use_new_zipfile_serialization=False)
    return load_file(folder / "chexbert.pth")


def load_file(path):
    tokenizer = str(path.with_name("bert"))
    return load_labeler(LabelerSettings(name="chexbert", checkpoint=path, tokenizer=tokenizer))


@pytest.mark.parametrize("extra", [{}, {"bert.embeddings.position_ids": torch.arange(512)[None]}])
def test_batches_match_a_literal_pass_over_each_report(published, tmp_path, extra):
    texts = ["No effusion.", "mild edema " * 400, "Edema", "mild\n effusion . no edema"]
    labels = label_reports(load(published.state_dict() | extra, tmp_path), texts)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "bert")
    for row, text in enumerate(texts):
        ids = [2, *tokenizer.encode(text, add_special_tokens=False)[:510], 3]
        first_token = published.bert(torch.tensor([ids]))[0][0, 0]
        for finding, head in zip(HEADS.split(","), published.linear_heads, strict=True):
            expected = [np.nan, 1, 0, -1][head(first_token).argmax()]
            np.testing.assert_equal(labels[finding][row], expected)
    assert len(labels.drop_duplicates()) > 2
    assert not labels["Lung Opacity"].equals(labels["Lung Lesion"])


def test_the_weights_are_part_of_the_version(published, tmp_path):
    weights = published.state_dict()
    changed = weights | {"linear_heads.0.bias": torch.ones(4)}
    assert load(weights, tmp_path).version != load(changed, tmp_path).version


def test_a_wrong_or_missing_file_is_refused(published, tmp_path):
    with pytest.raises(BicalError, match=r"labeler\.checkpoint"):
        load_labeler(LabelerSettings(name="chexbert"))
    weights = published.state_dict()
    del weights["linear_heads.13.bias"]
    with pytest.raises(BicalError, match="14 heads"):
        load(weights, tmp_path)
    path = tmp_path / "chexbert.pth"
    for content in (path.read_bytes()[:500], b"<html>Sign in</html>", b""):
        path.write_bytes(content)
        with pytest.raises(BicalError, match="not a CheXbert checkpoint"):
            load_file(path)
