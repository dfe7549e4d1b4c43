"""Read and check vocabulary.yaml, and a user's additions to it."""

import difflib
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from bical.compute.cache import digest
from bical.data.findings import FINDINGS, NO_FINDING
from bical.errors import BicalError
from bical.labelers.rules.vocabulary import OTHER, Grammar, Meaning, Role, Vocabulary, WordSet
from bical.labelers.rules.words import Words, phrase_words

BUILT_IN = Path(__file__).with_name("vocabulary.yaml")

MAX_BYTES = 1_000_000
MAX_PHRASES = 200_000
MAX_PHRASE_WORDS = 16

_CHOICE = re.compile(r"\(([^()]*)\)")
_KINDS = {
    "named_by": "finding",
    "loosely_named_by": "finding",
    "hinted_by": "finding",
    "named_in_context_by": "in_context",
    "sites": "site",
    "other_site": "site",
    "described_as": "description",
    "normal": "description",
    "above_normal": "description",
}


class _Finding(BaseModel):
    model_config = ConfigDict(extra="forbid")

    named_by: list[str] = []
    hinted_by: list[str] = []
    loosely_named_by: list[str] = []
    unless_near: list[str] = []
    named_in_context_by: list[str] = []
    context: list[str] = []
    other_context: list[str] = []
    sites: list[str] = []
    described_as: list[str] = []
    left_open_by: list[str] = []


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    findings: dict[str, _Finding] = {}
    cues: dict[str, list[str]] = {}
    ignored: list[str] = []
    skipped_sections: list[str] = []
    referral_sections: list[str] = []
    findings_sections: list[str] = []
    conclusion_sections: list[str] = []
    addendum_sections: list[str] = []
    preliminary_sections: list[str] = []
    original_sections: list[str] = []
    read_sections: list[str] = []
    grammar: dict[str, list[str]] = {}
    abbreviations: dict[str, list[str]] = {}


def load_vocabulary(extra: Path | None = None) -> Vocabulary:
    """Load the built-in phrases and those of `extra`, whose meaning wins for a phrase in both."""
    files = {path: _read(path) for path in [BUILT_IN, *([extra] if extra else [])]}
    meanings: dict[Words, Meaning] = {}
    headings: dict[Words, Role] = {}
    contexts: dict[str, tuple[WordSet, WordSet]] = defaultdict(lambda: (WordSet(), WordSet()))
    grammar: dict[str, WordSet] = defaultdict(WordSet)
    abbreviations: dict[str, str] = {}
    for path, file in files.items():
        _check_names(path, file, files[BUILT_IN])
        meanings |= _meanings(path, file)
        for role in Role:
            headings |= dict.fromkeys(_expand(path, getattr(file, role.value)), role)
        for name, finding in file.findings.items():
            fitting, other = contexts[name]
            contexts[name] = (
                fitting | _single_words(path, finding.context),
                other | _single_words(path, finding.other_context),
            )
        for name, words in file.grammar.items():
            grammar[name] |= _single_words(path, words)
        for meant, short_forms in file.abbreviations.items():
            spelt_out = " ".join(next(_expand(path, [meant])))
            abbreviations |= dict.fromkeys(_single_words(path, short_forms), spelt_out)
    added = [name for file in files.values() for name in file.findings if name != OTHER]
    findings = tuple(dict.fromkeys([*FINDINGS, *added]))
    own = digest(files[extra].model_dump_json(exclude_defaults=True))[:12] if extra else ""
    return Vocabulary(
        findings, meanings, headings, dict(contexts), Grammar(**grammar), abbreviations, own
    )


class _Loader(yaml.BaseLoader):
    """Keeps `no` a word, which other loaders make False, and drops no repeated key in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise BicalError(f"The vocabulary has {key!r} twice in one place. Merge the two.")
        return super().construct_mapping(node, deep)


def _read(path: Path) -> _File:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BicalError(f"The vocabulary {path} is over the limit of {MAX_BYTES:,} bytes.")
        content = yaml.load(path.read_text(encoding="utf-8-sig"), Loader=_Loader)
        return _File.model_validate(content or {})
    except OSError as error:
        raise BicalError(f"Cannot read labeler.vocabulary {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BicalError(f"The vocabulary {path} is not UTF-8. Save it as UTF-8.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BicalError(f"The vocabulary {path} is not valid YAML.", str(error)) from error
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the top level"
        expected = {"extra_forbidden": "is not a known key", "list_type": "should be a list"}
        fault = expected.get(problem["type"], "has the wrong form")
        raise BicalError(f"In {path}, {place} {fault}. {BUILT_IN} shows the layout.") from error


def _check_names(path: Path, file: _File, built_in: _File) -> None:
    for what, given, valid in [
        ("cues", file.cues, built_in.cues),
        ("lists under grammar", file.grammar, built_in.grammar),
    ]:
        for name in given.keys() - valid.keys():
            raise BicalError(f"In {path}, {name!r} is not one of the {what}: {', '.join(valid)}.")
    # A new name adds a column, so refuse one that looks like a misspelling.
    known = {name.lower(): name for name in [NO_FINDING, *built_in.findings]}
    for name in file.findings.keys() - built_in.findings.keys():
        for close in difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.88):
            if known[close] == NO_FINDING:
                raise BicalError(f"In {path}, {name} takes no phrases. List them under {OTHER}.")
            raise BicalError(f"In {path}, write {known[close]!r} for {name!r}.")


def _meanings(path: Path, file: _File) -> dict[Words, Meaning]:
    lists = [("kinds", cue, phrases) for cue, phrases in file.cues.items()]
    for name, finding in file.findings.items():
        lists += [(key, name, phrases) for key, phrases in finding if not key.endswith("context")]
    listings: dict[Words, set[tuple[str, str]]] = defaultdict(set)
    count = 0
    for key, name, phrases in lists:
        for words in _expand(path, phrases):
            if (count := count + 1) > MAX_PHRASES:
                raise BicalError(f"{path} spells out to more than {MAX_PHRASES:,} phrases.")
            listings[words].add((key, name))
    listings |= {words: set() for words in _expand(path, file.ignored)}
    return {words: _meaning(frozenset(listed)) for words, listed in listings.items()}


@cache
def _meaning(listed: frozenset[tuple[str, str]]) -> Meaning:
    """Thousands of phrases share a few meanings, so each is made once."""
    meaning = Meaning()
    for key, name in listed:
        getattr(meaning, key).add(name)
        if kind := _KINDS.get(key) or _KINDS.get(name):
            meaning.kinds.add(kind)
    return meaning


def _single_words(path: Path, phrases: list[str]) -> WordSet:
    found = set()
    for count, words in enumerate(_expand(path, phrases)):
        if len(words) > 1:
            raise BicalError(f"In {path}, {' '.join(words)!r} is in a list of single words.")
        if count > MAX_PHRASES:
            raise BicalError(f"{path} spells out to more than {MAX_PHRASES:,} phrases.")
        found.add(words[0])
    return WordSet(found)


def _expand(path: Path, phrases: list[str]) -> Iterator[Words]:
    """Spell out the choices: `(left|right|) base` is `left base`, `right base` and `base`."""
    for phrase in phrases:
        parts = [part.split("|") for part in _CHOICE.split(phrase)]
        if any(len(part) > 1 or "(" in part[0] or ")" in part[0] for part in parts[::2]):
            raise BicalError(f"In {path}, write the choices of {phrase!r} as (one|other).")
        if math.prod(map(len, parts)) > MAX_PHRASES:
            raise BicalError(f"In {path}, {phrase!r} has more than {MAX_PHRASES:,} spellings.")
        for choice in itertools.product(*parts):
            words = phrase_words("".join(choice))
            if not 0 < len(words) <= MAX_PHRASE_WORDS:
                raise BicalError(f"In {path}, {phrase!r} must have 1 to {MAX_PHRASE_WORDS} words.")
            yield words
