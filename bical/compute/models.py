"""Finding a pretrained model's files, and telling one revision from another."""

import json
import logging
import os
import shutil
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from bical.compute.cache import Memo, digest, file_digests
from bical.compute.files import atomic
from bical.errors import BicalError

log = logging.getLogger(__name__)

_DESCRIPTION = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "*.model",
    "*.index.json",
)
# A chat model also needs these. They are not in a fingerprint, which released runs have stored.
_CHAT = ("chat_template.*", "*processor_config.json")
# In order of preference. transformers reads the second with weights_only=True.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    path: Path

    @property
    def files(self) -> list[Path]:
        described = {file for pattern in _DESCRIPTION for file in self.path.glob(pattern)}
        if processor := image_processor_file(self.path):
            described.add(processor)
        return sorted(described) + _weights(self.path)

    @property
    def chat_files(self) -> list[Path]:
        """The chat template and the processor's settings, which `files` leaves out."""
        found = {file for pattern in _CHAT for file in self.path.glob(pattern)}
        return sorted(found - set(self.files))

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.path / "config.json").read_bytes()))

    @property
    def fingerprint(self) -> str:
        """A digest of the files, which is the same whether they came from the hub or a folder."""
        return digest(file_digests(self.files))

    @property
    def revision(self) -> str | None:
        """The hub's commit, where it is known."""
        return self.path.name if self.path.parent.name == "snapshots" else None

    def copy_to(self, target: Path) -> None:
        """Copy the model into a new folder, as plain files."""
        target.mkdir()
        for file in (*self.files, *self.chat_files):
            shutil.copyfile(file, target / file.name)


def find_model(name: str) -> ModelFiles | None:
    """Find a model that is already on this machine, without using the network."""
    fetched = os.environ.get("BICAL_MODELS")
    places = [name, fetched and f"{fetched}/{name}", Memo("models").get([name]).get(name)]
    for place in filter(None, places):
        if (Path(place).expanduser() / "config.json").is_file():
            return ModelFiles(name, Path(place).expanduser())
    return None


def resolve_model(name: str) -> ModelFiles:
    """Find a local folder or a model under `BICAL_MODELS`, or download `name[@revision]`.

    The hub is asked once for each name, so later runs keep that revision and need no network.
    """
    if found := find_model(name):
        return found
    _refuse_a_path(name)
    path = _download(name)
    Memo("models").put({name: str(path)})
    return ModelFiles(name, path)


def describe_model(name: str) -> ModelFiles | None:
    """Download a model's config, tokenizer and processor, but not its weights.

    Returns None if the hub does not offer the model here.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    _refuse_a_path(name)
    if (files := _hub_files(name)) is None:
        return None
    if not any(file.filename == "config.json" for file in files):
        raise BicalError("It has no config.json and weights that transformers can read.")
    try:
        with disable_progress_bars():
            return ModelFiles(name, Path(snapshot_download(**_request(name))))
    except Exception:  # as in _download
        return None


def _refuse_a_path(name: str) -> None:
    if name.startswith(("/", ".", "~")) or Path(name).exists():
        raise BicalError(f"{name} is not a model folder: it has no config.json.")


def copy_model(name: str, folder: Path) -> Path:
    """Put a hub model under `folder` as plain files, where `BICAL_MODELS` will find it."""
    model, target = resolve_model(name), folder / name
    if not target.exists():
        with atomic(target) as partial:
            model.copy_to(partial)
    return target


def image_processor_file(folder: Path) -> Path | None:
    """Find an image processor's settings. A transformers 5 processor nests them in its own file."""
    own, nested = folder / "preprocessor_config.json", folder / "processor_config.json"
    if own.is_file():
        return own
    return nested if nested.is_file() and b'"image_processor"' in nested.read_bytes() else None


def load_tokenizer(folder: Path) -> Any:
    """Load a model folder's tokenizer, and refuse a folder that has no vocabulary."""
    from transformers import AutoTokenizer

    problem = (
        f"{folder} has no tokenizer that can be used. It needs a tokenizer.json or a vocab.txt."
    )
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder)
    except Exception as error:  # the tokenizers library raises plain Exceptions
        raise BicalError(problem, str(error)) from error
    # Without its files, transformers makes a tokenizer of the special tokens and at most one other.
    special = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    if len(tokenizer.get_vocab().keys() - special) <= 1:
        raise BicalError(problem)
    return tokenizer


def token_limit(encoder: Any, tokenizer: Any) -> int:
    """Return the most tokens that a text encoder can read at once."""
    positions = getattr(encoder.config, "max_position_embeddings", 0)
    # RoBERTa's positions start after its padding token's number.
    unused = getattr(getattr(encoder, "embeddings", None), "padding_idx", -1) + 1
    return int(min(tokenizer.model_max_length, positions - unused if positions > 0 else 512))


def _weights(folder: Path) -> list[Path]:
    return next((found for kind in _WEIGHTS if (found := sorted(folder.glob(kind)))), [])


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    page = f"https://huggingface.co/{name.partition('@')[0]}"
    access = f"accept its terms at {page}, and then run `hf auth login` or set HF_TOKEN"
    cure = (
        f"Check the name and the connection. If the model is gated, {access}. Or run "
        "`bical models fetch` where there is a network, and set BICAL_MODELS to its folder."
    )
    log.info("Fetching %s", name)
    for weights in _WEIGHTS:
        try:
            snapshot = snapshot_download(**_request(name, weights))
        except GatedRepoError as error:
            raise BicalError(f"The model {name} is gated: {access}.", str(error)) from error
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            raise BicalError(f"Cannot get the model {name}. {cure}", str(error)) from error
        if _weights(Path(snapshot)):
            return Path(snapshot)
    raise BicalError(f"The model {name} has no weights that transformers can read. {cure}")


def quiet_transformers() -> None:
    """Turn off transformers' progress bars and notices, which would bury our own."""
    from transformers.utils import logging as transformers_logging

    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    # Saving a model imports DeepSpeed if it is installed, which then writes to standard output.
    logging.getLogger("DeepSpeed").addFilter(_is_an_error)


def _is_an_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


def model_size(name: str) -> tuple[int | None, int | None]:
    """Return a model's bytes in all and still to download, or None if the hub does not answer."""
    if found := find_model(name):
        return sum(file.stat().st_size for file in found.files), 0
    if not (files := _hub_files(name)):
        return None, None
    sizes = [(file.file_size or 0, file.will_download) for file in files]
    return sum(size for size, _ in sizes), sum(size for size, new in sizes if new)


def encoder_width(name: str) -> int:
    """Return the width of an image encoder's features, or a usual 768 if the hub does not say."""
    files = find_model(name) or describe_model(name)
    config = files.config if files else {}
    config = config.get("vision_config", config)
    return int(config.get("hidden_size") or config.get("hidden_sizes", [768])[-1])


def _hub_files(name: str) -> list[Any] | None:
    """List what would be downloaded: nothing if there are no weights, and None with no answer."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    for weights in _WEIGHTS:
        try:
            with disable_progress_bars():
                files = snapshot_download(**_request(name, weights), dry_run=True)
        except Exception:  # as in _download
            return None
        if any(fnmatch(file.filename, weights) for file in files):
            return list(files)
    return []


def _request(name: str, *weights: str) -> dict[str, Any]:
    repository, _, revision = name.partition("@")
    return {
        "repo_id": repository,
        "revision": revision or None,
        "allow_patterns": [*_DESCRIPTION, *_CHAT, *weights],
        "ignore_patterns": ["*/*"],
    }
