"""The sentences that drafts are made of, and the YAML file in which a site supplies its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bical.errors import BicalError
from bical.generator.composed.sentences import split_sentences

_LARGEST_FILE = 100_000  # bytes
_NORMAL_KEYS = ("findings", "impression", "cautious_impression")
_SENTENCE_KEYS = ("findings", "impression", "hedged")


@dataclass(frozen=True)
class Statement:
    """How a draft says one finding."""

    findings: str
    impression: str
    hedged: str


@dataclass(frozen=True)
class Wording:
    template: tuple[str, ...]
    """The Findings section of a normal study, a sentence at a time."""
    impression: str
    cautious_impression: str
    statements: Mapping[str, Statement]
    spares: tuple[str, ...] = ()
    """Normal sentences, best first, that fill the gap where one of the template is dropped."""
    denials: Mapping[str, list[str]] = field(default_factory=dict)
    """For a normal sentence, the findings that the labeler reads it as denying."""
    headings: bool = False
    conclusions: Mapping[str, str] = field(default_factory=dict)
    """By finding, the site's own sentence for the Impression. A draft uses no other there."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """By the site's name for a finding, its built-in name."""

    def built_in(self, finding: str) -> str:
        """Return the name under which the lexicon knows a finding."""
        return self.renamed.get(finding, finding)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Wording":
        statements = {name: Statement(**texts) for name, texts in record["statements"].items()}
        sequences = {name: tuple(record[name]) for name in ("template", "spares")}
        return cls(**{**record, **sequences, "statements": statements})

    def as_site_file(self) -> str:
        """The wording as YAML that `read_site_file` accepts."""
        normal = {"findings": list(self.template), "impression": self.impression}
        sentences = {name: {"findings": own.findings} for name, own in self.statements.items()}
        for name, conclusion in self.conclusions.items():
            sentences[name]["impression"] = conclusion
        content = {"normal": normal, "sentences": sentences}
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=100)


@dataclass(frozen=True)
class SiteWording:
    """What a site's file gives. Whatever it leaves out is learnt."""

    template: tuple[str, ...] = ()
    impression: str = ""
    cautious_impression: str = ""
    statements: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By finding, some of the fields of a `Statement`."""


def read_site_file(path: Path) -> SiteWording:
    try:
        return _site_wording(_read_yaml(path))
    except ValueError as error:
        raise BicalError(f"The template {path} cannot be used: {error}.") from error


def _read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE // 1000} kB")
        # The base loader keeps every value as text, so that "No" is not read as false.
        return yaml.load(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise ValueError(str(error.strerror).lower()) from error
    except yaml.reader.ReaderError as error:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(
            f"line {line} is not valid YAML. Indent with spaces, and put a sentence that holds a "
            "colon in quotes"
        ) from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def _site_wording(content: Any) -> SiteWording:
    top = _section(content, "the file", ("normal", "sentences"))
    normal = _section(top.get("normal") or {}, "normal", _NORMAL_KEYS)
    given = top.get("sentences") or {}
    if not isinstance(given, dict):
        raise ValueError("sentences should hold a finding's name on each line, and its sentence")
    statements = {}
    for finding, value in given.items():
        texts = {"findings": value} if isinstance(value, str) else value
        statements[finding.strip()] = {
            key: " ".join(sentences)
            for key, text in _section(texts, finding, _SENTENCE_KEYS).items()
            if (sentences := _sentences(text, f"{finding}.{key}"))
        }
    template, impression, cautious = (
        _sentences(normal.get(key, ""), f"normal.{key}") for key in _NORMAL_KEYS
    )
    return SiteWording(tuple(template), " ".join(impression), " ".join(cautious), statements)


def _section(value: Any, name: str, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{name} should hold the keys {', '.join(keys)}, or some of them")
    section = {key.strip().lower().replace(" ", "_"): item for key, item in value.items()}
    if unknown := [key for key in section if key not in keys]:
        raise ValueError(f"{name} has the key {unknown[0]!r}, and can have only {', '.join(keys)}")
    return section


def _sentences(value: Any, name: str) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(
            f"{name} should be text or a list of sentences. Put one that holds a colon in quotes"
        )
    return [sentence for text in dict.fromkeys(texts) for sentence in split_sentences(text)]
