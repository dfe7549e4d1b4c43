"""From the run's settings to its generator's class and that generator's own settings."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ValidationError, create_model

from bical.compute.runtime import Runtime
from bical.config.settings import GENERATOR_SECTIONS, Settings
from bical.errors import BicalError
from bical.generator import Context, Generator, Traits
from bical.generator.checked import CheckedGenerator
from bical.generator.registry import generator_class
from bical.schema.layers import explain, validate_values
from bical.schema.section import Section


@dataclass(frozen=True)
class GeneratorPlan:
    """A kind of generator with its settings, from which any number can be built."""

    kind: str
    cls: type[Generator]
    settings: Any
    """An instance of `cls.Settings`."""
    sections: tuple[str, ...]
    """The sections of the run's settings that it takes."""

    @property
    def traits(self) -> Traits:
        return self.cls.traits(self.settings)

    @property
    def has_dropout(self) -> bool:
        """Whether no section of its settings has a `dropout` of 0, which makes all passes alike."""
        values = (getattr(self.settings, field.name) for field in fields(self.settings))
        return all(getattr(section, "dropout", 1) for section in values)

    def require(self, method: str, asker: str) -> None:
        """Refuse the generator if it lacks an optional method that `asker` needs."""
        if not hasattr(self.cls, method):
            preset = "composed" if method == "finding_probabilities" else "small"
            raise BicalError(
                f"{asker} needs a generator with `{method}`, and '{self.kind}' has none. The "
                f"preset `{preset}` has one."
            )

    def check(self, runtime: Runtime) -> None:
        """Let the generator refuse its settings. No weights are downloaded."""
        if check := getattr(self.cls, "check_settings", None):
            check(self.settings, runtime)

    def disk_bytes(self, runtime: Runtime) -> tuple[int, int]:
        """Return the rough size of a saved model, and of what is cached for one study."""
        sizes = getattr(self.cls, "disk_bytes", None)
        return sizes(self.settings, runtime) if sizes else (0, 0)

    def open(self, context: Context, folder: Path | None = None) -> Any:
        """Build the generator, and load the model that was saved in `folder`, if one is given."""
        generator = self.cls(self.settings, context)
        if folder:
            generator.load(folder)
        return CheckedGenerator(generator)


def plan_generator(settings: Settings) -> GeneratorPlan:
    kind = settings.generator.kind
    cls = generator_class(kind)
    section_of = {type(getattr(settings, name)): name for name in GENERATOR_SECTIONS}
    types, parameters = get_type_hints(cls.Settings), settings.generator_parameters
    sections = {name: section_of[type_] for name, type_ in types.items() if type_ in section_of}
    values = {name: getattr(settings, section) for name, section in sections.items()}
    names = [field.name for field in fields(cls.Settings) if field.name not in sections]
    own = checked_parameters(cls.Settings, parameters | values, "generator_parameters", names)
    return GeneratorPlan(kind, cls, own, tuple(sections.values()))


def checked_parameters(cls: type, values: Any, setting: str, names: list[str]) -> Any:
    """Make the dataclass `cls` from a user's `values`. A fault is named as `setting.NAME`."""
    try:
        return getattr(validate_values(_checker(cls, setting), {setting: values}), setting)
    except ValidationError as error:
        known = [f"{setting}.{parameter}" for parameter in names]
        raise explain(error, known) from None


@cache
def _checker(cls: type, setting: str) -> Any:
    # Looking for a made-up model's docstrings would search the source of every caller.
    config = Section.model_config | {"use_attribute_docstrings": False}
    return create_model("parameters", __config__=config, **{setting: (cls, ...)})  # type: ignore[call-overload]
