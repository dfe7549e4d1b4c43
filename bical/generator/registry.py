"""Finding a generator's class by the name in `generator.kind`."""

from bical.compute.plugins import load_class, registry
from bical.errors import BicalError
from bical.generator.interface import Generator

_BUILT_IN = {
    "encoder-decoder": "bical.generator.encoder_decoder.generator:EncoderDecoder",
    "composed": "bical.generator.composed.generator:Composed",
    "vision-language": "bical.generator.vision_language.generator:VisionLanguage",
}


def generator_class(kind: str) -> type[Generator]:
    found = load_class(registry("bical.generators", _BUILT_IN), kind, "generator")
    required = ("version", "Settings", "traits", "fit", "generate", "save", "load")
    if missing := [name for name in required if not hasattr(found, name)]:
        raise BicalError(
            f"The generator '{kind}' lacks {', '.join(missing)}. docs/extending.md shows a whole "
            "generator, and CHANGELOG.md how to upgrade one that takes (recipe, runtime, seed)."
        )
    return found
