"""Sample reports beside their images: the only part of the report that holds patient data."""

import io
from collections import defaultdict
from typing import Any

import pandas as pd

from bical.compute.seeds import derive_rng
from bical.data import load_image, privacy
from bical.errors import BicalError
from bical.experiment.scoring import read_pairs
from bical.labelers.rules import RulesLabeler
from bical.metrics.clinical import abnormal_studies
from bical.report.page import Block, Card, Text
from bical.report.results import Results

_PIXELS = 384


def sample_blocks(results: Results) -> list[Block]:
    size, first = results.settings.samples, results.arms[0].last_rounds[0]
    if not size:
        return []
    rounds = {
        arm.name: round_
        for arm in results.arms
        for round_ in reversed(arm.last_rounds)
        if round_.scored.equals(first.scored)
    }
    pairs = {name: read_pairs(r.run, r.folder).set_index("id") for name, r in rounds.items()}
    references = next(iter(pairs.values()))["reference"]
    blocks: list[Block] = [
        Text(
            "Studies with and without a finding in turn, drawn at random, with the full best-guess "
            "report of each strategy's last model in one seed. These texts are what is scored. "
            "They are not drafts, and are not for patient care."
        )
    ]
    studies = pd.read_parquet(first.run.studies).set_index("id").loc[first.scored]
    studies["normal"] = ~abnormal_studies(results.tally(first).references)
    studies = studies.sample(frac=1, random_state=derive_rng(0, "samples"))
    studies["turn"] = studies.groupby("normal").cumcount()
    chosen = studies.sort_values(["turn", "normal"]).head(size).to_dict("index")
    for place, (study, row) in enumerate(chosen.items(), 1):
        writers = defaultdict(list)
        for name, table in pairs.items():
            writers[table.at[study, "generated"]].append(name)
        written = [(", ".join(names), text or "(nothing)") for text, names in writers.items()]
        blocks.append(
            study_card(f"Sample {place}", row, [("Reference", references[study]), *written])
        )
    return blocks


def study_card(title: str, study: dict[str, Any], texts: list[tuple[str, str]]) -> Card:
    """Show no id, which may be a file's name, and nothing that is suspected to name somebody."""
    is_word = RulesLabeler().knows
    known = privacy.known_identifiers(study, is_word)
    texts = [(writer, privacy.redact(text, known, is_word)) for writer, text in texts]
    if privacy.has_burned_in_text(study["image"]):
        return Card(f"{title} (its image is held back, as it may show who the patient is)", texts)
    jpeg = _thumbnail(study["image"])
    return Card(title if jpeg else f"{title} (its image cannot be read now)", texts, jpeg)


def _thumbnail(path: str) -> bytes | None:
    try:
        image = load_image(path)
    except BicalError:
        # The run folder may have been moved away from its data.
        return None
    image.thumbnail((_PIXELS, _PIXELS))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()
