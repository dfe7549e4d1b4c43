"""One self-contained HTML page of drafts, in order of priority."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bical import __version__
from bical.compute.files import write_text
from bical.compute.progress import track
from bical.data import load_image
from bical.data.studies import Studies
from bical.drafts.drafting import PRELIMINARY, Drafted, Drafts
from bical.drafts.inputs import Request
from bical.generator.drafts import Draft, percent
from bical.report.templating import templates_of

MOST_CARDS = 200
"""Only this many studies are shown with their images, which keeps the page under about 20 MB."""
MOST_ROWS = 2_000
"""This many further studies are listed as text."""

_MOST_IMAGES, _MOST_MAPS = 4, 3
_MAIN_PIXELS, _SMALL_PIXELS = 512, 224
_HEAT_COLOUR, _HEAT_OPACITY = (255, 110, 0), 0.65


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str
    """A JPEG as a data URI."""


@dataclass(frozen=True)
class Card:
    request: Request
    draft: Draft
    images: list[Picture]
    maps: list[Picture]


def write_page(drafts: Drafts, target: Path) -> None:
    ranked = sorted(drafts.items, key=_urgency, reverse=True)
    shown = [(request, draft) for request, draft in ranked if request.study][:MOST_CARDS]
    rest = ranked[len(shown) :]
    maps = _heat_maps(drafts.model.generator, shown)
    pairs = list(zip(shown, maps, strict=True))
    cards = [_card(*item, own) for item, own in track(pairs, "Drawing studies")]
    warned: dict[str, list[tuple[int, str]]] = {}
    for place, (request, draft) in enumerate(ranked, 1):
        if draft.warning:
            warned.setdefault(draft.warning, []).append((place, request.id))
    templates = templates_of("bical.drafts")
    templates.filters["percent"] = percent
    page = templates.get_template("drafts.html").render(
        total=len(ranked),
        cards=cards,
        rest=rest,
        warned=warned,
        is_set_aside=drafts.is_set_aside,
        most_rows=MOST_ROWS,
        has_probabilities=any(draft.probabilities for _, draft in shown),
        has_maps=any(maps),
        model=drafts.model.id,
        notice=PRELIMINARY,
        version=__version__,
    )
    write_text(page, target)


def _urgency(item: Drafted) -> tuple[bool, float, int]:
    request, draft = item
    return request.study is not None, draft.priority, len(draft.stated + draft.suggested)


def _heat_maps(generator: Any, items: Sequence[Drafted]) -> list[dict[str, np.ndarray]]:
    """Give each draft the maps of the findings that it states or suggests."""
    chosen: list[dict[str, np.ndarray]] = [{} for _ in items]
    rows = [row for row, (_, draft) in enumerate(items) if draft.stated or draft.suggested]
    if not (rows and hasattr(generator, "heat_maps")):
        return chosen
    studies = Studies(tuple(request.study for request, _ in items if request.study))[rows]
    for row, maps in zip(rows, generator.heat_maps(studies), strict=True):
        draft, by_finding = items[row][1], dict(zip(generator.findings, maps, strict=True))
        named = [one.finding for one in draft.stated + draft.suggested if one.finding in by_finding]
        named = [name for name in named if np.ptp(by_finding[name])]  # A flat map shows nothing.
        chosen[row] = {name: by_finding[name] for name in named[:_MOST_MAPS]}
    return chosen


def _card(request: Request, draft: Draft, maps: dict[str, np.ndarray]) -> Card:
    assert request.study
    first, *others = request.study.images[:_MOST_IMAGES]
    main = _reduced(load_image(first.path), _MAIN_PIXELS)
    images = [_picture(first.view, main)]
    for other in others:
        images.append(_picture(other.view, _reduced(load_image(other.path), _SMALL_PIXELS)))
    small = _reduced(main, _SMALL_PIXELS)
    overlays = [_picture(name, _overlay(small, heat)) for name, heat in maps.items()]
    return Card(request, draft, images, overlays)


def _overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """Tint what speaks for the finding. The strongest part, for or against, sets the scale."""
    shares = np.clip(heat / max(np.abs(heat).max(), 1e-9), 0, 1)
    grid = Image.fromarray(np.rint(255 * _HEAT_OPACITY * shares).astype(np.uint8))
    mask = grid.resize(image.size, Image.Resampling.BICUBIC)
    return Image.composite(Image.new("RGB", image.size, _HEAT_COLOUR), image.convert("RGB"), mask)


def _reduced(image: Image.Image, pixels: int) -> Image.Image:
    image = image.copy()
    image.thumbnail((pixels, pixels), Image.Resampling.LANCZOS)
    return image


def _picture(caption: str, image: Image.Image) -> Picture:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return Picture(caption, f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}")
