"""Read and check vocabulary.yaml, wider.yaml, and a user's changes to them."""

import difflib
import itertools
import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from bical.compute.cache import digest
from bical.data.findings import FINDINGS, NO_FINDING
from bical.data.sections import heading_lists, read_headings, usual_headings
from bical.errors import BicalError
from bical.labelers.rules.vocabulary import (
    OTHER,
    FindingList,
    Grammar,
    Meaning,
    Overlay,
    Vocabulary,
    WordSet,
)
from bical.labelers.rules.words import Words, phrase_words

BUILT_IN = Path(__file__).with_name("vocabulary.yaml")
WIDER = Path(__file__).with_name("wider.yaml")

MAX_BYTES = 1_000_000
MAX_PHRASES = 200_000
MAX_PHRASE_WORDS = 16
MAX_ADDED = 200  # findings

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


def _as_list(value: Any) -> Any:
    """Take `a, b` for `[a, b]`."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


_List = Annotated[list[str], BeforeValidator(_as_list)]


class _Added(BaseModel):
    model_config = ConfigDict(extra="forbid")

    phrases: _List = []
    unless: _List = []


def _as_added(value: Any) -> Any:
    """Take a list of names for names with no phrases, and a list of phrases for `phrases`."""
    if isinstance(value := _as_list(value), list):
        items = (item if isinstance(item, dict) else {str(item): ""} for item in value)
        value = {name: own for item in items for name, own in item.items()}
    return {name: own if isinstance(own, dict) else {"phrases": own} for name, own in value.items()}


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    add: Annotated[dict[str, _Added], BeforeValidator(_as_added)] = {}
    drop: _List = []
    rename: Annotated[dict[str, str], BeforeValidator(lambda value: value or {})] = {}
    findings: dict[str, _Finding] = {}
    cues: dict[str, list[str]] = {}
    ignored: list[str] = []
    section_lists: dict[str, list[str]] = {}  # `_read` gathers the keys of headings.yaml here.
    grammar: dict[str, list[str]] = {}
    abbreviations: dict[str, list[str]] = {}


def load_findings(extra: Path | None = None, wider: bool = False) -> FindingList:
    """Load CheXpert's findings or the `wider` list, with the changes that `extra` makes."""
    content = _read(extra).model_dump_json(exclude_defaults=True) if extra else "{}"
    return _load_findings(extra, content, wider)


@lru_cache(maxsize=8)
def _load_findings(extra: Path | None, content: str, wider: bool) -> FindingList:
    site, path = _File.model_validate_json(content), extra or BUILT_IN
    built_in, listed = _shipped(BUILT_IN), _shipped(WIDER).findings
    if len(site.add) > MAX_ADDED:
        raise BicalError(f"{path} adds more than {MAX_ADDED} findings.")
    # A finding of the wider list is added by its name alone.
    bare = {phrase_words(name) for name, own in site.add.items() if not own.phrases}
    further = {name: own for name, own in listed.items() if wider or phrase_words(name) in bare}
    columns = _columns(path, site, [*FINDINGS, *further, *site.findings])

    groups = [_File(findings=further, ignored=_shipped(WIDER).ignored)] if further else []
    for name, added in site.add.items():
        known = {phrase_words(one): own for own, column in columns.items() for one in (own, column)}
        if phrase_words(name) not in known:
            # The plus keeps it apart from a dropped finding of the same name.
            known[phrase_words(name)] = f"+{name}"
            columns[f"+{name}"] = _checked(path, name)
            added = added.model_copy(update={"phrases": [*added.phrases, _as_phrase(name)]})
        elif known[phrase_words(name)] == NO_FINDING:
            _checked(path, name)
        groups.append(_File(findings={known[phrase_words(name)]: _as_finding(path, added)}))

    ignored = _meanings(path, _File(ignored=site.ignored))
    phrases = [_meanings(path, group) | ignored for group in groups]
    words = WordSet(word for meanings in phrases for phrase in meanings for word in phrase)
    base = _vocabulary({BUILT_IN: built_in} | ({extra: site} if extra else {}), words)
    overlays = tuple(
        _overlay(path, base, group.findings, own)
        for group, own in zip(groups, phrases, strict=True)
    )
    parts = [_shipped(WIDER).model_dump_json(), str(wider)] if groups else []
    own = digest(content, *parts)[:12] if extra or wider else ""
    return FindingList(columns, base, overlays, own)


def _as_phrase(name: str) -> str:
    return re.sub(r"[()|_]", " ", name)


def _checked(path: Path, name: str) -> str:
    if not re.search(r"[^\W\d_]", name) or re.search(r"[;|\n]", name):
        raise BicalError(f"In {path}, the name {name!r} needs a letter, and cannot hold ; or |.")
    if phrase_words(name) in (phrase_words(NO_FINDING), phrase_words(OTHER)):
        raise BicalError(f"In {path}, {name} cannot be added, dropped or renamed.")
    return name.strip()


def _columns(path: Path, site: _File, findings: Iterable[str]) -> dict[str, str]:
    """Return the column of each finding that is not dropped. Findings with one name share it."""
    columns = {name: name for name in findings if name != OTHER}
    spelling = {phrase_words(name): name for name in columns}
    # A site's file may serve both lists, so dropping what only the wider one has is no mistake.
    absent = {phrase_words(name) for name in _shipped(WIDER).findings} - spelling.keys()
    for name, new in [*site.rename.items(), *((name, None) for name in site.drop)]:
        if (own := spelling.get(phrase_words(_checked(path, name)))) and new is not None:
            columns[own] = _checked(path, new)
        elif own:
            columns.pop(own, None)
        elif phrase_words(name) not in absent:
            raise BicalError(
                f"In {path}, {name!r} is no finding that can be dropped or renamed. Those are "
                f"{', '.join(list(spelling.values())[1:])}. Change your own under `add`."
            )
    if len(columns) + len(site.add) < 2:
        raise BicalError(f"{path} drops every finding.")
    return columns


def _as_finding(path: Path, added: _Added) -> _Finding:
    """A phrase keeps the exceptions that it has as a built-in one: "subcutaneous emphysema"."""
    own, unless = set(_expand(path, added.phrases)), list(added.unless)
    for file in (BUILT_IN, WIDER):
        for finding in _shipped(file).findings.values():
            if not own.isdisjoint(_expand(file, finding.loosely_named_by)):
                unless += finding.unless_near
    return _Finding(loosely_named_by=added.phrases, unless_near=unless)


def _overlay(
    path: Path, base: Vocabulary, findings: dict[str, _Finding], own: dict[Words, Meaning]
) -> Overlay:
    meanings = {words: Meaning() for words in _expand(BUILT_IN, _shipped(BUILT_IN).ignored)}
    for words, meaning in own.items():
        # "Increased" may describe one of these findings, and is still the cue that it was.
        if "finding" not in meaning.kinds and (usual := base.meanings.get(words)):
            meaning = replace(
                meaning, kinds=meaning.kinds | usual.kinds - {"finding", "in_context"}
            )
        meanings[words] = meaning
    contexts = base.contexts | {
        name: (_single_words(path, finding.context), _single_words(path, finding.other_context))
        for name, finding in findings.items()
        if finding.named_in_context_by
    }
    return Overlay(meanings, {}, contexts, base.grammar, {}, WordSet(), base, frozenset(findings))


def _vocabulary(files: dict[Path, _File], overlay_words: WordSet) -> Vocabulary:
    """For a phrase that is in several files, the last one's meaning wins."""
    meanings: dict[Words, Meaning] = {}
    headings = dict(usual_headings())
    contexts: dict[str, tuple[WordSet, WordSet]] = defaultdict(lambda: (WordSet(), WordSet()))
    grammar: dict[str, WordSet] = defaultdict(WordSet)
    abbreviations: dict[str, str] = {}
    for path, file in files.items():
        _check_names(path, file, files[BUILT_IN])
        meanings |= _meanings(path, file)
        for phrases in file.section_lists.values():
            deque(_expand(path, phrases), 0)  # It refuses those that are malformed or too many.
        own = read_headings(file.section_lists)
        headings = {**own, **headings} | {words: kind for words, kind in own.items() if kind}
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
    return Vocabulary(
        meanings, headings, dict(contexts), Grammar(**grammar), abbreviations, overlay_words
    )


class _Loader(yaml.BaseLoader):
    """Keeps `no` a word, which other loaders make False, and drops no repeated key in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise BicalError(f"The vocabulary has {key!r} twice in one place. Merge the two.")
        return super().construct_mapping(node, deep)


@cache
def _shipped(path: Path) -> _File:
    return _read(path)


def _read(path: Path) -> _File:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BicalError(f"The vocabulary {path} is over the limit of {MAX_BYTES:,} bytes.")
        content = yaml.load(path.read_text(encoding="utf-8-sig"), Loader=_Loader)
        if isinstance(content, dict):
            lists = {name: content.pop(name) for name in heading_lists() if name in content}
            content["section_lists"] = lists
        return _File.model_validate(content or {})
    except OSError as error:
        raise BicalError(f"Cannot read labeler.vocabulary {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BicalError(f"The vocabulary {path} is not UTF-8. Save it as UTF-8.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BicalError(f"The vocabulary {path} is not valid YAML.", str(error)) from error
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])).removeprefix("section_lists.") or "the top level"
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
    for words in _expand(path, phrases):
        if len(words) > 1:
            raise BicalError(f"In {path}, {' '.join(words)!r} is in a list of single words.")
        found.add(words[0])
    return WordSet(found)


def _expand(path: Path, phrases: list[str]) -> Iterator[Words]:
    """Spell out the choices: `(left|right|) base` is `left base`, `right base` and `base`."""
    count = 0
    for phrase in phrases:
        parts = [part.split("|") for part in _CHOICE.split(phrase)]
        if any(len(part) > 1 or "(" in part[0] or ")" in part[0] for part in parts[::2]):
            raise BicalError(f"In {path}, write the choices of {phrase!r} as (one|other).")
        if (count := count + math.prod(map(len, parts))) > MAX_PHRASES:
            raise BicalError(f"In {path}, {phrase!r} makes more than {MAX_PHRASES:,} spellings.")
        for choice in itertools.product(*parts):
            words = phrase_words("".join(choice))
            if not 0 < len(words) <= MAX_PHRASE_WORDS:
                raise BicalError(f"In {path}, {phrase!r} must have 1 to {MAX_PHRASE_WORDS} words.")
            yield words
