"""Evaluating and monitoring a model. The artifacts name no study and no group."""

from pathlib import Path

from bical.drafts.evaluating import check_new_studies, evaluate_model
from bical.drafts.labelled import Options
from bical.drafts.models import open_model
from bical.errors import BicalError
from bical.report.model_card import trend_png
from bical.store import RunFolder
from tasks.artifacts import publish_facts, publish_link, publish_plot, publish_table
from tasks.step import step


@step("evaluate the model")
def evaluate(
    model: Path,
    data: Path,
    out: Path,
    options: Options,
    against: Path | None,
    local_copy: Path | None,
) -> None:
    card = evaluate_model(open_model(model), data, out, options, against, local_copy)
    publish_table("metrics", card.overall.iloc[:, 2:], f"The model {card.model_id}, on all studies")
    said = [f"{heading} {text}" for _, heading, text in card.conclusions(with_groups=False)]
    publish_link(RunFolder(out), out / "report.html", [card.summary, *card.cautions, *said])


@step("compare new reports with the drafts")
def monitor(
    model: Path, data: Path, out: Path, options: Options, baseline: Path | None, fewest: int
) -> None:
    check = check_new_studies(opened := open_model(model), data, out, options, baseline, fewest)
    facts = {"Model": opened.id, "Periods, with the baseline": check.trend["period"].nunique()}
    facts |= {"New studies that wait for more": check.waiting, "Alarms": len(check.shifts)}
    publish_facts("monitor", facts, "What was checked")
    if len(check.trend):
        about = "Any abnormality, period by period"
        publish_plot("monitor-trend", trend_png(check.trend), about, on_card=True)
        publish_table("monitor-periods", check.trend, about)
    if check.shifts:
        raise BicalError(
            f"The latest period differs from the baseline. {' '.join(check.shifts)} Evaluate the "
            "model on the new studies before anyone relies on it."
        )
