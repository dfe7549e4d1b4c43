"""The loop's steps as Prefect tasks. Each calls the library and publishes what it did."""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from prefect.utilities.annotations import quote

from bical.config.settings import Settings
from bical.experiment import embedding, generation, selection, training
from bical.experiment.loop import Step, Steps
from bical.experiment.rounds import Round
from bical.generator.exported import model_id
from bical.report.step_plots import loss_curve, score_distributions
from bical.store import RunFolder
from bical.store.tables import read_small
from tasks import artifacts
from tasks.step import in_background, step

_PICKS_SHOWN = 500
_QUICK_ROUND_SECONDS = 5

publish_facts = in_background(artifacts.publish_facts)
publish_plot = in_background(artifacts.publish_plot)
publish_table = in_background(artifacts.publish_table)


@step("embed images", lambda parameters: Path(parameters["encoder"]).name)
def embed_images(run: RunFolder, encoder: str, settings: Settings) -> None:
    embedded = embedding.embed_images(run, encoder, settings)
    _publish_embedded("image-embeddings", embedded, f"The pool, by {Path(encoder).name}")


@step("find neighbours", lambda parameters: Path(parameters["encoder"]).name)
def find_neighbours(
    run: RunFolder, encoder: str, k: int, settings: Settings, seed: int | None
) -> None:
    facts = embedding.find_neighbours(run, encoder, k, settings, seed)
    publish_facts("neighbours", facts, "Neighbours by cosine distance")


@step("adapt decoder")
def adapt_decoder(run: RunFolder, settings: Settings) -> None:
    history = training.adapt_decoder(run, settings)
    publish_plot("adaptation-loss", loss_curve(history), "The loss on the text corpus")


@step("embed images with the generator")
def embed_with_generator(round_: Round) -> None:
    embedded = embedding.embed_with_generator(round_)
    _publish_embedded("image-embeddings", embedded, f"{round_}: the pool, by the generator")


@step("generate for the pool")
def generate_for_pool(round_: Round) -> None:
    _publish_generations("pool-generations", generation.generate_for_pool(round_), round_)


@step("embed texts")
def embed_texts(round_: Round) -> None:
    embedded = embedding.embed_texts(round_)
    _publish_embedded("text-embeddings", embedded, f"{round_}: the distinct generated texts")


@step("generate with dropout")
def generate_with_dropout(round_: Round) -> None:
    _publish_generations("dropout-passes", generation.generate_with_dropout(round_), round_)


@step("predict findings")
def predict_findings(round_: Round) -> None:
    means = generation.predict_findings(round_).mean().to_dict()
    publish_facts("findings", means, f"{round_}: each finding's mean probability in the pool")


@step("select batch")
def select_batch(round_: Round) -> None:
    query, picks = selection.select_batch(round_)
    ids = pd.Index(read_small(round_.run.studies, ["id"])["id"])
    # Another package's strategy may have put anything in its own text columns.
    shown = picks.drop(columns="id").select_dtypes(["number", "bool", "category"])
    shown.insert(0, "row", ids.get_indexer(picks["id"]))
    publish_table(
        "picks",
        shown.head(_PICKS_SHOWN),
        f"{round_}: {len(picks)} of {len(query.candidates)} candidates, by row of studies.parquet "
        f"(from 0). A tie decided {picks['tie'].mean():.0%}.",
    )
    if query.scores and _is_worth_a_plot(round_):
        scores = pd.DataFrame(query.scores, index=query.candidates)
        plot = score_distributions(scores, scores.loc[picks["id"]])
        publish_plot("scores", plot, f"{round_}: the candidates' scores, and the picks")


@step("label batch")
def label_batch(round_: Round) -> None:
    reports = selection.label_batch(round_)["report"]
    facts = {
        "new reports": len(reports) - len(round_.already_labelled),
        "labelled in all": len(reports),
        "distinct reports": reports.nunique(),
        "median words": float(np.median([len(text.split()) for text in reports.tolist()])),
    }
    publish_facts("labelled", facts, f"{round_}: the labelled set")


@step("fine-tune")
def fine_tune(round_: Round) -> None:
    history, description = training.fine_tune(round_), f"{round_}: the training loss"
    if len(history) > 1:
        publish_plot("loss", loss_curve(history), description)
    else:  # A model that is fitted in one step has no curve.
        publish_table("loss", history.filter(["loss"]), description)


@step("fit the model that drafts")
def fit_drafting_model(round_: Round) -> None:
    facts = {"model": model_id(training.fit_drafting_model(round_))}
    publish_facts("drafting-model", facts, f"{round_}: the model with the patch network")


@step("generate for scoring")
def generate_for_scoring(round_: Round) -> None:
    _publish_generations("generations", generation.generate_for_scoring(round_), round_)


@step("score")
def score(round_: Round) -> None:
    protocol, chosen = round_.settings.scoring.protocols[0], round_.settings.labeler
    labeler = "given" if chosen.given else Path(chosen.name).name
    description = f"{round_}: protocol {protocol}, labeler {labeler}"
    publish_facts("metrics", generation.score(round_), description)


def _quoting(task: Step) -> Step:
    """Prefect would otherwise search all of a round's settings for other tasks' results."""
    return lambda round_: task(cast(Round, quote(round_)))


TASK_STEPS = Steps(
    embed_images,
    find_neighbours,
    adapt_decoder,
    _quoting(embed_with_generator),
    _quoting(generate_for_pool),
    _quoting(embed_texts),
    _quoting(generate_with_dropout),
    _quoting(predict_findings),
    _quoting(select_batch),
    _quoting(label_batch),
    _quoting(fine_tune),
    _quoting(fit_drafting_model),
    _quoting(generate_for_scoring),
    _quoting(score),
)


def _is_worth_a_plot(round_: Round) -> bool:
    """A plot would slow a quick trial by a third, so only its second and last rounds get one."""
    is_campaign = round_.scores_drafting_model
    if is_campaign or not round_.previous or round_.number in (2, round_.settings.rounds):
        return True
    return sum(round_.previous.timings().values()) > _QUICK_ROUND_SECONDS


def _publish_embedded(key: str, embedded: embedding.Embedded, description: str) -> None:
    facts = embedded._asdict() | {"cache hits": embedded.vectors - embedded.computed}
    publish_facts(key, facts, description)


def _publish_generations(key: str, table: pd.DataFrame, round_: Round) -> None:
    counts = table["generated"].value_counts()
    words = [len(text.split()) for text in counts.index.tolist()]
    facts: dict[str, object] = {
        "outputs": len(table),
        "distinct outputs": len(counts),
        "share of the commonest": float(counts.iloc[0] / len(table)),
        "mean words": float(np.average(words, weights=counts)),
        "mean sequence probability": float(np.exp(table["log_probability"]).mean()),
    }
    for rank, (text, count) in enumerate(counts.head(round_.settings.report.samples).items(), 1):
        facts[f"output {rank} ({count} times)"] = text
    publish_facts(key, facts, f"{round_}: what the model wrote")
