"""Reading a round's model in format version 1, which kept each part in a file of its own."""

from pathlib import Path

from safetensors.torch import load_file

from bical.compute.models import load_tokenizer, quiet_transformers
from bical.compute.records import Record
from bical.encoders.pixels import Preprocessing
from bical.generator.encoder_decoder.build import assemble
from bical.generator.encoder_decoder.saving import Saved


def read_parts(folder: Path, record: Record) -> Saved:
    from transformers import AutoConfig, AutoModel, GPT2LMHeadModel

    quiet_transformers()
    decoder, guide = GPT2LMHeadModel.from_pretrained(folder / "decoder"), record.get("guide")
    if frozen := record.get("frozen"):
        network = assemble(None, decoder, frozen["grid"], frozen["shape"][1], guide=guide)
    else:
        backbone = AutoModel.from_config(AutoConfig.from_pretrained(folder / "encoder"))
        network = assemble(backbone, decoder, guide=guide)
    weights = decoder.state_dict(prefix="decoder.")
    for name, value in load_file(folder / "encoder" / "weights.safetensors").items():
        weights[name.replace("bridge.", "project.")] = value
    if guide:
        for name, value in load_file(folder / "guide.safetensors").items():
            weights[f"guide.{name.removeprefix('predictor.')}"] = value
    network.load_state_dict(weights)
    pixels = None if frozen else Preprocessing(**record["pixels"])
    return Saved(network, load_tokenizer(folder / "decoder"), pixels)
