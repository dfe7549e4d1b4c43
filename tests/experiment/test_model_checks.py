"""A model that cannot do its job is refused before the run, and by a dry run."""

import json
import shutil
from fnmatch import fnmatch
from importlib.util import find_spec
from types import SimpleNamespace

import huggingface_hub
import pytest
from typer.testing import CliRunner

import bical
from bical.compute.models import copy_model
from bical.config.resolve import resolve_settings
from bical.errors import BicalError
from bical.experiment.preflight import check_loadable, check_models
from flows.cli import app
from tests.experiment.runs import flags
from tests.generator.vision_language.world import write_chat_model

ROLES = {
    "encoders.image": ("small", "facebook/dinov2-small"),
    "encoders.text": ("small", "all-MiniLM-L6-v2"),
    "generator.encoder": ("small", "facebook/dinov2-small"),
    "generator.decoder": ("small", "openai-community/gpt2"),
    "composed.encoder": ("composed", "facebook/dinov2-small"),
    "vision_language.model": ("vision-language", "SmolVLM-256M-Instruct"),
}


@pytest.fixture(scope="module")
def repositories(models, tmp_path_factory):
    root = shutil.copytree(models, tmp_path_factory.mktemp("hub") / "org")
    chat = write_chat_model(root / "chat", "idefics3")
    (shutil.copytree(chat, root / "no-template") / "chat_template.jinja").unlink()
    configs = {
        "timm": {"architecture": "resnet18", "pretrained_cfg": {"tag": "a1_in1k"}},
        "remote": {"model_type": "their-own", "auto_map": {"AutoConfig": "their.Config"}},
    }
    for name, config in configs.items():
        folder = shutil.copytree(root / "vit", root / name)
        (folder / "config.json").write_text(json.dumps(config))
    (shutil.copytree(root / "vit", root / "no-weights") / "model.safetensors").unlink()
    (shutil.copytree(root / "vit", root / "cut-off") / "model.safetensors").write_bytes(b"cut")
    video = shutil.copytree(chat, root / "video") / "processor_config.json"
    video.write_text(video.read_text().replace("Idefics3Processor", "SmolVLMProcessor"))
    kind = {"video_processor_type": "SmolVLMVideoProcessor"}
    video.with_name("video_preprocessor_config.json").write_text(json.dumps(kind))
    return root


@pytest.fixture
def downloads(repositories, tmp_path, monkeypatch):
    """Serves those folders as the hub's models org/NAME. Returns where their files arrive."""

    def download(repo_id, allow_patterns, dry_run=False, **_):
        source, target = repositories.parent / repo_id, tmp_path / "downloads" / repo_id
        files = [f for f in source.iterdir() if any(fnmatch(f.name, p) for p in allow_patterns)]
        if dry_run:
            return [
                SimpleNamespace(filename=f.name, file_size=1, will_download=True) for f in files
            ]
        target.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(file, target)
        return str(target)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return tmp_path / "downloads"


def with_model(tiny, setting, name):
    preset = ROLES[setting][0]
    kind = [] if preset == "small" else [f"generator.kind={preset}"]
    return resolve_settings(preset, overrides=[*tiny, *kind, f"{setting}=org/{name}"])


@pytest.mark.parametrize(
    ("setting", "name", "cause"),
    [
        *((setting, "timm", "It is a timm model") for setting in ROLES),
        ("encoders.image", "gpt2", "not an image model"),
        ("encoders.image", "remote", "code from its repository"),
        ("encoders.image", "no-weights", "weights that transformers can read"),
        ("encoders.text", "vit", "not a text model"),
        ("generator.decoder", "megatron", "must be a GPT-2"),
        ("vision_language.model", "gpt2", "does not load a gpt2 model"),
        ("vision_language.model", "no-template", "no chat template"),
        pytest.param(
            *("vision_language.model", "video", "needs the package (torchvision|num2words)"),
            marks=pytest.mark.skipif(bool(find_spec("torchvision")), reason="it is installed"),
        ),
    ],
)
def test_refused_with_what_to_use_and_no_weights_fetched(tiny, downloads, setting, name, cause):
    with pytest.raises(BicalError, match=f"{cause}.* Set {setting} to .*{ROLES[setting][1]}"):
        check_loadable(with_model(tiny, setting, name))
    assert not list(downloads.rglob("*.safetensors"))


def test_the_run_and_the_dry_run_both_refuse(manifest, tiny, downloads, tmp_path):
    settings = [*tiny, "encoders.image=org/timm"]
    with pytest.raises(BicalError, match="org/timm cannot be an image encoder"):
        bical.run(manifest, settings=settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    result = CliRunner().invoke(app, ["run", str(manifest), *flags(settings), "--dry-run"])
    assert "org/timm cannot be an image encoder" in str(result.exception)


def test_weights_are_checked_once_they_are_downloaded(tiny, downloads):
    settings = with_model(tiny, "encoders.image", "cut-off")
    check_loadable(settings)
    with pytest.raises(BicalError, match="org/cut-off cannot be an image encoder"):
        check_models(settings)


def test_a_chat_model_passes_and_is_fetched_with_its_template(tiny, downloads, tmp_path):
    check_loadable(with_model(tiny, "vision_language.model", "chat"))
    assert not list(downloads.rglob("*.safetensors"))
    carried = f"vision_language.model={copy_model('org/chat', tmp_path / 'carried')}"
    tiny = [*tiny, "generator.kind=vision-language"]
    check_models(resolve_settings("vision-language", overrides=[*tiny, carried]))
    misspelt = [*tiny, carried, "vision_language.layers=[query]"]
    with pytest.raises(BicalError, match=r"no layer query\. Choose .* q_proj"):
        check_loadable(resolve_settings("vision-language", overrides=misspelt))
