import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import transformers

from bical.compute.runtime import Runtime
from bical.data.studies import Studies
from bical.drafts.drafting import draft_reports
from bical.drafts.models import open_model
from bical.errors import BicalError
from bical.generator.encoder_decoder.modeling_bical import BicalModel
from bical.generator.encoder_decoder.settings import Decoding
from bical.generator.exported import write_export
from tests.tiny import REPORTS, open_generator, recipe, write_images

# Runs the example of each folder's README.md, where bical cannot be imported.
ALONE = """
import json, pathlib, sys
sys.modules["bical"] = None
folders, paths = json.loads(sys.argv[1])
for folder in folders:
    example = pathlib.Path(folder, "README.md").read_text().split("```")[1].removeprefix("python")
    for path in paths:
        exec(example)
        print(json.dumps(report))
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory, models):
    """Each kind's folder, and what bical itself writes with it. The encoders are then gone."""
    root = tmp_path_factory.mktemp("exported")
    copies, images = shutil.copytree(models, root / "models"), write_images(root / "images", 6)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    transformers.ResNetModel(config).save_pretrained(copies / "resnet")
    shutil.copy(copies / "vit/preprocessor_config.json", copies / "resnet")
    small, paper = (recipe(copies, name, 0, epochs=60) for name in ("small", "paper"))
    narrow = replace(small.architecture, freeze_encoder=False, width=16)
    kinds = {
        "small": small,
        "paper": paper,
        "bridged": replace(small, architecture=narrow, decoding=Decoding(30, 2, 3)),
        "resnet": replace(
            paper, architecture=replace(paper.architecture, encoder=str(copies / "resnet"))
        ),
    }
    frozen_resnet = replace(small.architecture, encoder=str(copies / "resnet"))
    kinds["frozen-resnet"] = replace(small, architecture=frozen_resnet)
    kinds |= {"guided": replace(small, decoding=Decoding(30, 3, 3)), "guided-paper": paper}
    findings = pd.DataFrame({"Effusion": [0, 1, 0, 0], "Heart": [0, 0, 1, 1]}, dtype=bool)
    written = {}
    for name, chosen in kinds.items():
        guiding = findings if "guided" in name else None
        generator = open_generator(chosen, Runtime(device="cpu"), findings=guiding)
        generator.fit(images[:4], REPORTS)
        (saved := root / f"{name}-saved").mkdir()
        generator.save(saved)
        loaded = open_generator(chosen, Runtime(device="cpu"), 0, saved)
        write_export("encoder-decoder", loaded, images[:2], root / name)
        written[root / name] = generator.generate(images)
        assert written[root / name]["generated"].nunique() > 1, name
        assert "guided" not in name or written[root / name]["findings"].nunique() > 1
    shutil.rmtree(copies)
    return written, images.paths


def test_transformers_alone_writes_what_bical_writes(exported, tmp_path):
    written, paths = exported
    arguments = json.dumps([list(map(str, written)), paths])
    env = os.environ | {"HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", ALONE, arguments], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    expected = [text for table in written.values() for text in table["generated"]]
    assert list(map(json.loads, done.stdout.splitlines())) == expected
    assert [folder.name for folder in written if not list(folder.glob("*.py"))] == [
        "paper",
        "bridged",
    ]


def test_bical_drafts_with_an_exported_folder_and_runs_none_of_its_code(exported, tmp_path):
    written, paths = exported
    for folder, expected in written.items():
        copy = shutil.copytree(folder, tmp_path / folder.name)
        (copy / "modeling_bical.py").write_text("raise SystemExit")
        wrote = open_model(copy, None, None, "cpu").generator.generate(Studies.of(paths))
        assert wrote["generated"].tolist() == expected["generated"].tolist()
        assert list(wrote.get("findings", [])) == list(expected.get("findings", []))
        drafts = draft_reports(copy, paths, device="cpu")
        assert not drafts["draft"].any()  # These images are no chest films.
        np.testing.assert_allclose(
            drafts["probability"], np.exp(expected["log_probability"]), atol=2e-4
        )
    (copy / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(BicalError, match="damaged"):
        draft_reports(copy, paths)


def test_an_export_that_is_wrong_for_one_example_is_refused(models, tmp_path, monkeypatch):
    images = write_images(tmp_path / "images", 4)
    generator = open_generator(recipe(models, "small", epochs=10), Runtime("cpu", "bf16"))
    generator.fit(images, REPORTS)
    write_export("encoder-decoder", generator, images, tmp_path / "right")

    # Only the export runs its own vision model. It now mistakes the last image for the first.
    features = BicalModel.features
    monkeypatch.setattr(
        BicalModel,
        "features",
        lambda model, pixels: features(model, pixels[[*range(len(pixels) - 1), 0]]),
    )
    with pytest.raises(BicalError, match="cannot reproduce"):
        write_export("encoder-decoder", generator, images, tmp_path / "wrong")
    assert not (tmp_path / "wrong").exists()
