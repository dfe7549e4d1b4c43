"""`bical compare-encoders`."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flows.cli.options import Overrides
from flows.cli.output import size

if TYPE_CHECKING:
    import pandas as pd

    from bical.config.settings import Settings
    from bical.experiment.compare_encoders import LabelledSample

app = typer.Typer()


@app.command()
def compare_encoders(
    data: Annotated[Path, typer.Argument(help="Studies with reports or labels, or a campaign.")],
    encoders: Annotated[
        list[str],
        typer.Argument(
            help="Hub names, model folders or tables of features, to compare with the default. "
            "Each can have settings of its own, as in NAME:depths=0.75,1:pixels=448."
        ),
    ],
    studies: Annotated[
        int, typer.Option(min=20, max=20_000, help="Use a random sample of this many studies.")
    ] = 1000,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Download and time the encoders, and stop.")
    ] = False,
) -> None:
    """Find the image encoder that predicts your findings best. No test study is used."""
    from bical.encoders.chest_trained import training_data_notes
    from bical.experiment import compare_encoders as steps

    sample, candidates = _read(data.expanduser().absolute(), encoders, studies, overrides or [])
    steps.check_encoders(list(candidates.values()), sample)
    _say(
        f"Comparing on {len(sample.rows):,} studies of {sample.rows['patient'].nunique():,} "
        f"patients, none of them in the test split, in {steps.FOLDS} folds by patient. This scores "
        "the findings model's ridge regression, without its slower patch network."
    )
    _print_costs(candidates, sample)
    images = sample.rows["image"].tolist()
    notes = [training_data_notes(own.composed.encoder, images) for own in candidates.values()]
    if not dry_run:
        held_out = {
            name: steps.held_out_probabilities(own, sample) for name, own in candidates.items()
        }
        comparison = steps.compare(held_out, sample)
        _print_scores(comparison, sample)
        if best := steps.winner(comparison):
            _say(
                f"{best} has the best mean AUC of those that clearly beat the baseline. To use it, "
                "add this to `bical run` or `bical campaign init`:"
            )
            print(steps.set_options(candidates[best].composed))
        else:
            _say(f"No encoder is clearly better than {next(iter(candidates))} on these studies.")
    for note in dict.fromkeys(note for own in notes for note in own):
        _say(f"Caution: {note}")


def _read(
    data: Path, encoders: list[str], count: int, overrides: list[str]
) -> tuple[LabelledSample, dict[str, Settings]]:
    """Return the studies, and the settings of each distinct encoder, with the baseline first."""
    from bical.campaign.ledger import Ledger
    from bical.errors import BicalError
    from bical.experiment import compare_encoders as steps
    from bical.schema.layers import read_override
    from bical.store import CampaignFolder

    def title(settings: Settings) -> str:
        name, *options = steps.encoding_of(settings.composed).items()
        return ":".join([name[1], *map("=".join, options)])

    layers: list[dict[str, Any]] = list(map(read_override, overrides))
    if (folder := CampaignFolder(data)).record_file.exists():
        ledger = Ledger.read(folder)
        if (reports := ledger.reports("train")).empty:
            raise BicalError(f"{data} has no reports outside its test sample yet.")
        read = {"labeler": True, "composed": {"other_views", "indication"}}
        layers.insert(0, ledger.settings.model_dump(mode="json", include=read))  # type: ignore[arg-type]
        encoders = [title(ledger.settings), *encoders]
        rows = ledger.studies.loc[reports.index].assign(report=reports).reset_index()
        rows = steps.sample_patients(rows, count, ledger.settings.data.seed)
        ledger.check_images(rows["id"])
    else:
        rows, labeler, notes = steps.read_pool(data, steps.candidate_settings(layers), count)
        layers.append({"labeler": labeler.model_dump(mode="json")})
        print(*notes, sep="\n")
    every = [steps.candidate_settings(layers, text) for text in ["", *encoders]]
    every[0].runtime.check()
    if len(candidates := {title(settings): settings for settings in every}) < 2:
        raise BicalError(f"{title(every[0])} is the baseline. Name another encoder to compare.")
    return steps.label_and_fold(rows, every[0]), candidates


def _print_costs(candidates: dict[str, Settings], sample: LabelledSample) -> None:
    from bical.experiment.compare_encoders import measure_cost

    costs = {name: cost for name, own in candidates.items() if (cost := measure_cost(own, sample))}
    table = {
        name: {
            "Depths": ",".join(map(str, candidates[name].composed.depths)),
            "Pixels": cost.pixels,
            "Seconds an image": f"{cost.seconds_an_image:.3g}",
            "Cache for 1,000 images": size(1000 * cost.cached_bytes_an_image),
            "Download": size(cost.model_bytes),
        }
        for name, cost in costs.items()
    }
    if table:
        _print_table(table)
        images = len(sample.rows)
        if next(iter(candidates.values())).composed.other_views:
            images += sample.rows["other_images"].map(len).sum()
        minutes = images * sum(cost.seconds_an_image for cost in costs.values()) / 60
        _say(
            f"Encoding {images:,} images with each takes about {max(minutes, 1):,.0f} min in all, "
            "less for those that are cached. A lower --studies is quicker."
        )


def _print_scores(comparison: pd.DataFrame, sample: LabelledSample) -> None:
    from bical.experiment.compare_encoders import FEWEST_PATIENTS, MEAN

    def cells(encoder: str, finding: str) -> dict[str, str]:
        texts = {}
        for measure, heading in (("auc", "AUC"), ("average_precision", "AP")):
            value, difference, low, high = comparison.loc[measure, encoder, finding]
            gain = f"{difference:+.3f} ({low:+.3f} to {high:+.3f})"
            texts[heading] = f"{value:.3f}"
            texts[f"{heading} minus baseline"] = "baseline" if encoder == baseline else gain
        return texts

    baseline, *others = comparison.index.unique("encoder")
    cases = (sample.truth == 1).sum().sort_values(ascending=False)
    for encoder in others:
        _say(f"{encoder}, by finding:")
        _print_table({name: {"Cases": n, **cells(encoder, str(name))} for name, n in cases.items()})
    _say(
        f"The means over the {len(cases)} finding(s) that {FEWEST_PATIENTS} or more patients have. "
        "AP is average precision. The 95% intervals allow for the number of encoders."
    )
    _print_table({encoder: cells(encoder, MEAN) for encoder in (baseline, *others)})


def _print_table(rows: dict[Any, dict[str, Any]]) -> None:
    import pandas as pd

    with pd.option_context("display.max_colwidth", None):
        print(pd.DataFrame.from_dict(rows, orient="index").to_string(), flush=True)


def _say(text: str) -> None:
    print(
        f"\n{textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)}", flush=True
    )
