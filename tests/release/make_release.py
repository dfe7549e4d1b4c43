"""Make a release's archive: the folders that its users stored, and its public names.

Copy this folder into a checkout of the release, install that checkout, and run there:

    python -m tests.release.make_release OUT.tar.xz

Its imports are those of the last release, 0208c82, whose own copy of this file made ce0f1c4's
archive. For a later release, first bring them up to date. The images and reports are synthetic
phantoms, and the models have a few thousand random weights.
"""

import json
import os
import shutil
import sys
import tarfile

import pandas as pd
from PIL import Image

import bical
from bical.campaign.room import background, opening, options, reader
from bical.campaign.room.text import Text
from bical.compute.runtime import Runtime
from bical.store import CampaignFolder
from flows.runtime.server import any_server
from tests.release import surface
from tests.release.scenario import COMMANDS, ORIGIN, answer, images
from tests.release.surface import command
from tests.tiny import write_models


def make_inputs():
    """The tiny models have the default ones' names, so that the commands need not name them."""
    tiny = write_models(ORIGIN / "tiny")
    shutil.copytree(tiny / "dinov2", ORIGIN / "models/facebook/dinov2-small")
    shutil.copytree(tiny / "megatron", ORIGIN / "models/sentence-transformers/all-MiniLM-L6-v2")
    shutil.rmtree(tiny)
    command("data", "phantom", ORIGIN / "data", "--studies", 60)
    for path in (ORIGIN / "data").rglob("*.png"):
        Image.open(path).resize((48, 48)).save(path)
    # Later releases read sections, and a study that has only a lateral view, in another way.
    table = pd.read_csv(ORIGIN / "data/manifest.csv", dtype=str).assign(view="PA")
    table["report"] = "FINDINGS: " + table["report"] + " IMPRESSION: See the findings."
    table.loc[7, "view"] = "LATERAL"
    table.to_csv(ORIGIN / "data/manifest.csv", index=False)
    table[["id", "patient_id", "image"]].to_csv(ORIGIN / "data/unreported.csv", index=False)


def make_campaign(name):
    """One batch is answered and learnt from, its model is exported, and a second batch is open."""
    folder, sheet = ORIGIN / f"campaign-{name}", ORIGIN / f"sheets/{name}-1.csv"
    extent = ["--budget", 44, "--test", 6, "--batch", 12]
    command("campaign", "init", folder, ORIGIN / "data/unreported.csv", *extent, *COMMANDS[name])
    command("campaign", "next", folder, "--out", sheet)
    command("campaign", "submit", folder, answer(ORIGIN, sheet), "--reader", "reader-1")
    command("campaign", "export", folder, "--model", ORIGIN / f"model-{name}")
    command("campaign", "next", folder, "--out", ORIGIN / f"sheets/{name}-2.csv")


def use_room():
    """One reader has signed a report and is typing another. Another has only a link."""
    with opening.open_room(CampaignFolder(ORIGIN / "campaign-composed")) as room:
        links = opening.opening_links(room, ["reader-2", "reader-3"], replace=False)
        options.change_options(room, drafts="all", weak_drafts=True)
        background.work_once(room, Runtime("cpu"))
        signed = reader.take_next(room, "reader-2").study
        text = Text("There is a small left pleural effusion.", "Left effusion.")
        reader.sign(room, "reader-2", signed, reader.Typing(text, seconds=42))
        typing, unsigned = reader.take_next(room, "reader-2").study, "The heart is enl"
        reader.save(room, "reader-2", typing, reader.Typing(Text(unsigned), tab="one", edit=1))
    return {"links": links, "signed": signed, "typing": typing, "unsigned": unsigned}


def describe(runs):
    folders = [f"{kind}-{name}" for kind in ("campaign", "model") for name in COMMANDS]
    drafts = {name: bical.draft(ORIGIN / name, images(ORIGIN)) for name in (*folders, *runs)}
    statuses = {
        name: json.loads(command("campaign", "status", ORIGIN / f"campaign-{name}", "--json"))
        for name in COMMANDS
    }
    names = [*surface.PYTHON_NAMES, "bical:run", "bical:open_run"]
    return {
        "commands": surface.commands(),
        "settings": surface.settings([*surface.PRESETS, "composed", "vision-language"]),
        "deployments": surface.deployments(),
        "python": {name: surface.parameters(name) for name in names},
        "drafts": {k: table.drop(columns="image").to_dict("list") for k, table in drafts.items()},
        "statuses": statuses,
    }


def anonymous(member):
    member.uname = member.gname = ""
    # Pages and figures are most of the bytes, and are written again by the next command.
    unwanted = (".locks", "report-files", "report.html")
    return None if any(name in member.name for name in unwanted) else member


def main(archive):
    shutil.rmtree(ORIGIN, ignore_errors=True)
    os.environ.update(BICAL_MODELS=str(ORIGIN / "models"), BICAL_RUNS=str(ORIGIN / "runs"))
    make_inputs()
    runs = {}
    with any_server() as ready:
        ready()
        for name, flags in COMMANDS.items():
            extent = ["--seeds", 0, "--rounds", 2, "--batch", 12]
            command("run", ORIGIN / "data/manifest.csv", *extent, *flags)
            (runs[name],) = {f"runs/{path.name}" for path in ORIGIN.glob("runs/*")} - {
                *runs.values()
            }
            make_campaign(name)
        room = use_room()
    release = describe(runs.values()) | {"runs": runs, "room": room}
    (ORIGIN / "release.json").write_text(json.dumps(release, indent=1))
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(ORIGIN, ".", filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
