"""The active learning loop. Simulations and campaigns both run it, with or without Prefect.

Each round selects a batch with the last round's model, has the batch labelled, fine-tunes on all
that is labelled, and scores the result. Every step writes its output into the run folder and runs
only if that output is missing, which is how an interrupted run resumes.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bical.compute.files import make_folder
from bical.config.settings import Settings
from bical.config.strategies import named_strategy
from bical.experiment import embedding, generation, selection, training
from bical.experiment.encoders import OWN_ENCODER, encoder_key
from bical.experiment.rounds import Round, planned_rounds, rounds_to_run
from bical.experiment.runs import join_run
from bical.store import RunFolder, Trial

Step = Callable[[Round], object]


@dataclass(frozen=True)
class Steps:
    """The functions that do the loop's work. `tasks.loop` has a Prefect task for each step."""

    embed_images: Callable[[RunFolder, str, Settings], object] = embedding.embed_images
    find_neighbours: Callable[..., object] = embedding.find_neighbours
    adapt_decoder: Callable[[RunFolder, Settings], object] = training.adapt_decoder
    embed_with_generator: Step = embedding.embed_with_generator
    generate_for_pool: Step = generation.generate_for_pool
    embed_texts: Step = embedding.embed_texts
    generate_with_dropout: Step = generation.generate_with_dropout
    predict_findings: Step = generation.predict_findings
    select_batch: Step = selection.select_batch
    label_batch: Step = selection.label_batch
    fine_tune: Step = training.fine_tune
    fit_drafting_model: Step = training.fit_drafting_model
    generate_for_scoring: Step = generation.generate_for_scoring
    score: Step = generation.score
    after_round: Step = lambda round_: None
    """No step, but a chance to show progress."""


PLAIN_STEPS = Steps()


def run_trial(run: RunFolder, trial: Trial, settings: Settings, steps: Steps = PLAIN_STEPS) -> None:
    """Run the rounds that one strategy still lacks with one seed."""
    join_run(run, settings)
    with run.lock(str(trial)):
        make_folder(run.trial_path(trial))
        prepare_pool(run, trial, settings, steps)
        unfinished = rounds_to_run(run, trial, settings)
        for folder in planned_rounds(run, trial, settings):
            round_ = Round(run, trial, folder.number, settings)
            with run.lock_round(folder):
                if folder.number in unfinished:
                    run_round(round_, steps)
                if not round_.is_scored():
                    steps.score(round_)
                if not folder.finished:
                    folder.mark_finished()
            round_.prune_previous()
            steps.after_round(round_)


def run_round(round_: Round, steps: Steps) -> None:
    """Select, label and train. `run_trial` then scores the round.

    A campaign calls the same `select` and `learn`, and waits for its readers in between.
    """
    select(round_, steps)
    if not round_.folder.labelled.exists():
        steps.label_batch(round_)
    learn(round_, steps)


def select(round_: Round, steps: Steps) -> None:
    """Compute the inputs that the strategy declares, and let it choose the batch."""
    folder, needs = round_.folder, round_.needs
    if folder.selection.exists():
        return
    if round_.uses_own_encoder and not folder.image_embeddings.exists():
        steps.embed_with_generator(round_)
    if needs.generating and not folder.pool_generations.exists():
        steps.generate_for_pool(round_)
    if needs.text_embeddings and not folder.text_embeddings.exists():
        steps.embed_texts(round_)
    if needs.dropout_passes and not folder.dropout_passes.exists():
        steps.generate_with_dropout(round_)
    if needs.finding_probabilities and not folder.finding_probabilities.exists():
        steps.predict_findings(round_)
    steps.select_batch(round_)


def learn(round_: Round, steps: Steps, scored: bool = True) -> None:
    """Fine-tune on the labelled studies, then generate for the scored split if there is one."""
    if not round_.folder.model.exists():
        steps.fine_tune(round_)
    if round_.scored_model == round_.folder.drafting_model and not round_.scored_model.exists():
        steps.fit_drafting_model(round_)
    if scored and not round_.folder.generations.exists():
        steps.generate_for_scoring(round_)


def prepare_pool(run: RunFolder, trial: Trial, settings: Settings, steps: Steps) -> None:
    """Do the work that all trials share. The first trial to need it does it, and others wait."""
    needs = named_strategy(settings, trial.strategy).needs
    for encoder in embedding.encoders_to_run(run, needs, settings):
        key = encoder_key(encoder)
        with run.lock(f"embeddings {key}"):
            if not run.image_embeddings(key).exists():
                steps.embed_images(run, encoder, settings)
    encoder, k = settings.image_encoder(needs), needs.neighbours
    if k and encoder != OWN_ENCODER:
        seed = trial.seed if settings.scoring.repeated_splits else None
        key = encoder_key(encoder)
        with run.lock(f"embeddings {key}"):
            if not run.neighbours(key, k, seed).exists():
                steps.find_neighbours(run, encoder, k, settings, seed)
    if settings.start.corpus:
        with run.lock("adapted model"):
            if not run.adapted_model.exists():
                steps.adapt_decoder(run, settings)
