"""What a reader of the manual brings: tiny models under the real names, and synthetic files."""

import shutil
from functools import cached_property
from pathlib import Path

import pandas as pd
import transformers

from bical.data.datasets.phantoms import write_phantoms
from bical.data.io.tables import read_table, write_table
from tests.campaign.world import command
from tests.classifier.world import reports, write_encoder
from tests.data.datasets import iu_files
from tests.data.datasets.mimic_tree import write_mimic_tree
from tests.docs.pages import ROOT, blocks
from tests.drafts.world import write_film, write_png
from tests.generator.vision_language.world import write_chat_model

STUDIES = 40


def write_hub(folder, models):
    """A folder for BICAL_MODELS."""
    for name in ("facebook/dinov2-small", "microsoft/rad-dino"):
        shutil.copytree(models / "dinov2", folder / name)
    write_encoder(folder / "sentence-transformers/all-MiniLM-L6-v2")
    write_encoder(folder / "StanfordAIMI/covid-radbert", transformers.BertForSequenceClassification)
    write_chat_model(folder / "HuggingFaceTB/SmolVLM-256M-Instruct", "idefics3")
    write_chat_model(folder / "google/medgemma-4b-it", "gemma3")
    return folder


class Inputs:
    """Makes a file that a command names, unless an earlier command of the page has made it."""

    def __init__(self, folder):
        self.folder = folder

    def provide(self, name):
        makers = {
            ("DATA",): lambda path: shutil.copytree(self.phantoms, path),
            ("images", "images/"): lambda path: shutil.copytree(self.phantoms / "images", path),
            ("manifest.csv",): lambda path: self.table.to_csv(path, index=False),
            ("RUN", "RUN1", "RUN2", "my-run"): self._copy_run,
            ("new.png",): write_png,
            ("new.dcm", "image.dcm"): lambda path: write_film(path, 1),
            ("new-studies", "studies"): _write_films,
            ("reports.csv", "new.csv"): lambda path: write_table(reports(12)[["text"]], path),
            ("labelled.csv",): lambda path: write_table(reports(), path),
            ("pairs.csv",): self._write_pairs,
            ("scored.csv",): _write_ratings,
            ("data/mimic", "data/mimic-cxr-jpg"): lambda path: write_mimic_tree(path, 700),
            ("data/mimic-cxr-reports.zip",): _move_mimic_reports,
            ("data/iu",): _write_iu_xray,
            ("mine.yaml",): lambda path: path.write_text("encoders: {chess: chess.pth.tar}"),
            ("ours.yaml",): lambda path: _copy_blocks("guides/labelling.md", "yaml", path),
        }
        for names, make in makers.items():
            if name in names and not Path(name).exists():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                make(Path(name))

    @cached_property
    def phantoms(self):
        return write_phantoms(self.folder / "phantoms", STUDIES).parent

    @cached_property
    def table(self):
        table = pd.read_csv(self.phantoms / "manifest.csv")
        return table.assign(image=[str(self.phantoms / image) for image in table["image"]])

    @cached_property
    def run(self):
        command("run", self.phantoms, "--out", self.folder / "run")
        return self.folder / "run"

    def fill_in(self, sheet):
        """Answer a campaign's sheet, as its readers would."""
        rows = read_table(sheet)
        write_table(rows.assign(report=self.table["report"][: len(rows)].tolist()), sheet)

    def _copy_run(self, path):
        shutil.copytree(next(Path("runs").glob("*/"), None) or self.run, path)

    def _write_pairs(self, path):
        true, written = self.table["report"].tolist(), self.table["report"][::-1].tolist()
        columns = {"reference": true, "generated": written, "truth": true, "output": written}
        write_table(pd.DataFrame(columns), path)


def write_plugins(path):
    _copy_blocks("extending.md", "python", path)


def _copy_blocks(page, language, path):
    path.write_text(
        "\n".join(blocks(ROOT / "docs" / page, language)[: None if language == "python" else 1])
    )


def _write_films(folder):
    folder.mkdir()
    for patient in range(1, 13):
        write_film(folder / f"{patient}.dcm", patient)


def _write_ratings(path):
    exported = pd.read_csv("pairs.csv")
    exported.assign(errors=exported["generated"].str.len() % 3).to_csv(path, index=False)


def _move_mimic_reports(path):
    (path.parent / "mimic-cxr-jpg/mimic-cxr-reports.zip").rename(path)


def _write_iu_xray(folder):
    iu_files.write_files(folder, iu_files.REPORTS)
    for seed, name in enumerate(iu_files.IMAGES):
        write_png(folder / name, seed=seed)
