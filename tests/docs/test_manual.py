"""The manual's generated pages are current, its links lead somewhere, and its names exist."""

import re
import runpy

import pytest

from tests.docs.pages import MANUAL, PAGES, ROOT, WRITTEN, find_command, for_each, inline, tokens

# The changelog names what is gone.
CURRENT = [page for page in WRITTEN if page.name != "CHANGELOG.md"]


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for token in inline(page):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and "://" not in address:
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = [found[n + 1].content for n, t in enumerate(found) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code_spans(page):
    return [token.content for token in inline(page) if token.type == "code_inline"]


@pytest.fixture(scope="module")
def setting_names():
    page = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    return set(re.findall(r"^\| `([\w.]+)`", page, re.M))


def test_the_generated_pages_are_current():
    for path, page in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == page, "Run `python docs/generate.py`."


@for_each(PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_index_lists_every_page_and_every_image_is_shown():
    index = ROOT / "docs/README.md"
    assert set(MANUAL) - {index} <= {path for path, _ in links(index)}
    assert set((ROOT / "docs/images").iterdir()) <= {p for page in PAGES for p, _ in links(page)}


@for_each(CURRENT)
def test_commands_and_settings_in_the_prose_exist(page, setting_names):
    groups = {name.partition(".")[0] for name in setting_names if "." in name}
    for span in code_spans(page):
        if span.startswith("bical "):
            command, rest = find_command(span.split()[1:])
            flags = {flag for each in command.params for flag in each.opts + each.secondary_opts}
            assert {word for word in rest if word.startswith("--")} <= {*flags, "--help"}, span
        for name in re.findall(r"(?<![\w./-])[a-z_]+(?:\.[a-z_]+)+(?![\w/(-])", span):
            is_file = re.search(r"\.(html|json|csv|parquet|md|py|yaml)$", name)
            if name.partition(".")[0] in groups and not is_file:
                assert any(f"{known}.".startswith(f"{name}.") for known in setting_names), span
