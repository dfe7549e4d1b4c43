"""What a reader of the manual brings: tiny models under the real names, and synthetic files."""

import shutil
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import transformers

from bical.data.datasets.phantoms import write_phantoms
from bical.data.io.tables import read_table, write_table
from tests.campaign.world import command
from tests.classifier.world import reports, write_encoder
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
            ("manifest.csv", "local.csv"): lambda path: write_table(self.table, path),
            ("my-campaign", "CAMPAIGN"): lambda path: shutil.copytree(self.campaign, path),
            ("my-model", "new-model", "old-model"): self._export_model,
            ("RUN", "RUN1", "RUN2", "my-run"): self._copy_run,
            ("new.png",): write_png,
            ("new.dcm", "image.dcm"): lambda path: write_film(path, 1),
            ("new-studies", "studies"): _write_films,
            ("reports.csv", "new.csv"): lambda path: write_table(reports(12)[["text"]], path),
            ("labelled.csv",): lambda path: write_table(reports(), path),
            ("features.parquet",): self._write_features,
            ("pairs.csv",): self._write_pairs,
            ("scored.csv",): _write_ratings,
            ("data/mimic", "data/mimic-cxr-jpg"): lambda path: write_mimic_tree(path, 150),
            ("data/mimic-cxr-reports.zip",): _move_mimic_reports,
            ("data/iu",): _write_iu_xray,
            ("mine.yaml",): lambda path: path.write_text("encoders: {chess: chess.pth.tar}"),
            ("ours.yaml",): _write_vocabulary,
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
        """A manifest of other patients than those that the run and the campaign learnt from."""
        manifest = write_phantoms(self.folder / "others", 2 * STUDIES, seed=2)
        table = pd.read_csv(manifest)
        return table.assign(
            image=[str(manifest.parent / image) for image in table["image"]],
            patient_id="other-" + table["patient_id"],
            sex=["F", "M"] * STUDIES,
            age=range(18, 18 + len(table)),
            view="PA",
        )

    @cached_property
    def run(self):
        command("run", self.phantoms, "--out", self.folder / "run")
        return self.folder / "run"

    @cached_property
    def campaign(self):
        folder = self.folder / "campaign"
        command("campaign", "init", folder, self.phantoms / "images", "--budget", 24, "--test", 8)
        for _ in range(2):
            self.report_a_batch(folder)
        return folder

    def report_a_batch(self, campaign):
        sheet = Path(tempfile.mkdtemp(dir=self.folder)) / "batch.csv"
        command("campaign", "next", campaign, "--out", sheet)
        self.fill_in(sheet)
        command("campaign", "submit", campaign, sheet)
        command("campaign", "train", campaign)

    def fill_in(self, sheet):
        """Answer a campaign's sheet, as its readers would."""
        rows = read_table(sheet)
        write_table(rows.assign(report=self.table["report"][: len(rows)].tolist()), sheet)

    def _copy_run(self, path):
        shutil.copytree(next(Path("runs").glob("*/"), None) or self.run, path)

    def write_labels(self, path):
        """A manifest with a column of findings, and no reports."""
        found = self.table[["Cardiomegaly", "Edema", "Pleural Effusion"]] == 1
        named = ["|".join(found.columns[row]) or "No Finding" for row in found.to_numpy()]
        write_table(self.table[["image"]].assign(findings=named), path)

    def _export_model(self, path):
        command("campaign", "export", self.campaign, "--model", path)

    def _write_features(self, path):
        ids = pd.read_csv(self.phantoms / "manifest.csv")["id"]
        vectors = np.random.default_rng(0).normal(size=(len(ids), 8))
        pd.DataFrame({"id": ids, "embedding": list(vectors)}).to_parquet(path)

    def _write_pairs(self, path):
        true, written = self.table["report"].tolist(), self.table["report"][::-1].tolist()
        columns = {"reference": true, "generated": written, "truth": true, "output": written}
        write_table(pd.DataFrame(columns), path)


def write_plugins(path):
    path.write_text("\n".join(blocks(ROOT / "docs/extending.md", "python")))


def _write_vocabulary(path):
    path.write_text("\n".join(blocks(ROOT / "docs/guides/labelling.md", "yaml")))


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
    """In Kaggle's layout."""
    studies = pd.DataFrame({"uid": range(1, 41)})
    images = studies.assign(filename=[f"{uid}.dcm.png" for uid in studies["uid"]])
    for seed, name in enumerate(images["filename"]):
        write_png(folder / "images/images_normalized" / name, seed=seed)
    write_table(images.assign(projection="Frontal"), folder / "indiana_projections.csv")
    texts = studies.assign(findings="The lungs are clear.", impression="Normal.")
    write_table(texts, folder / "indiana_reports.csv")
