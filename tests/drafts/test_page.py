import base64
import io
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from bical.drafts import page
from bical.drafts.drafting import Drafts
from bical.drafts.models import Model
from bical.generator.drafts import Draft, Prediction
from tests.drafts.world import drafts_of, write_png

HOSTILE = "<img src=x onerror=alert(1)>" + "W" * 120


class TopRight:
    """Its map for cardiomegaly is hot in the top right corner."""

    findings = ("Edema", "Cardiomegaly", "No Finding")

    def heat_maps(self, studies):
        maps = np.zeros((len(studies), 3, 4, 4))
        maps[:, 1, 0, 3], maps[:, 0, 3, 0] = 1, 1
        return maps


def write(tmp_path, drafts, generator=None):
    model = Model(generator, Path("run"), Path("run"))
    page.write_page(Drafts(drafts, model), tmp_path / "page.html")
    return (tmp_path / "page.html").read_text()


def order(html):
    return re.findall(r"\w\.png", html.partition("<main>")[2])


@pytest.fixture
def drafts(tmp_path):
    for name in "bcd":
        write_png(tmp_path / f"new/{name}.png")
    (tmp_path / "new/a.png").touch()
    unreadable, *others = drafts_of(tmp_path / "new")
    return [unreadable] + [
        (request, replace(draft, probabilities=draft.probabilities | {"No Finding": normal}))
        for (request, draft), normal in zip(others, [0.5, 1.0, 0.1], strict=True)
    ]


def test_the_likeliest_abnormal_comes_first_and_the_unreadable_last(tmp_path, drafts):
    html = write(tmp_path, drafts)
    assert order(html) == ["d.png", "b.png", "c.png", "a.png"]
    assert "UNVERIFIED" in html and "eat map" not in html


def test_without_probabilities_the_most_findings_come_first(tmp_path, drafts):
    plain = [(one, Draft(stated=(Prediction("X"),) * n)) for n, (one, _) in enumerate(drafts)]
    assert order(write(tmp_path, plain)) == ["d.png", "c.png", "b.png", "a.png"]


def test_a_heat_map_tints_its_own_findings_place_and_is_called_a_hint(tmp_path, drafts):
    html = write(tmp_path, drafts[1:2], TopRight())
    [(data, caption), _] = re.findall(r'"A heat map" src="[^,]*,([^"]*)"><figcaption>(\w*)', html)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(data))), int)
    tint = pixels[..., 0] - pixels[..., 2]
    assert caption == "Cardiomegaly" and tint[5, -5] > 100 and abs(tint[-5, 5]) < 10
    assert "a hint, not a localisation" in html


def test_a_finding_that_was_not_assessed_is_listed_with_no_number(tmp_path, drafts):
    html = write(tmp_path, drafts[1:2])
    assert re.findall(r'"row">(\w+)', html) == ["Cardiomegaly", "Edema"]
    assert "<p>Fracture</p>" in html and "Edema (25%)" in html and ">3%" not in html


def test_a_large_folder_gives_a_bounded_page_that_says_what_it_lacks(tmp_path, drafts, monkeypatch):
    monkeypatch.setattr(page, "MOST_CARDS", 1)
    monkeypatch.setattr(page, "MOST_ROWS", 1)
    html = write(tmp_path, drafts)
    assert html.count("<img") == 1 and order(html) == ["d.png", "b.png"]
    assert "Studies that are not on this page: 2" in html


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_text_stays_text_and_fits_a_phone(tmp_path, drafts):
    hostile = [
        (
            replace(request, id=HOSTILE, accession=HOSTILE),
            replace(draft, findings_section=HOSTILE, warning=HOSTILE),
        )
        for request, draft in drafts
    ]
    write(tmp_path, hostile, TopRight())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 390, "height": 800})
        tab.goto((tmp_path / "page.html").as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [96] * 9
        assert tab.locator("article .text").first.inner_text() == HOSTILE
