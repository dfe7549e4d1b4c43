"""The flow that a CPU or GPU worker runs for work that `pools.run_on_worker` has sent to it."""

from typing import Any, Literal, TypeAlias

from prefect import Flow, flow

from flows import campaign, classifier
from flows.runtime.pools import Work, run_here
from tasks import evaluate, pacs

_WORK: list[Work] = [campaign.advance, classifier.train, classifier.tune]
_WORK += [evaluate.evaluate, evaluate.monitor, pacs.draft_new]

WorkName: TypeAlias = Literal[*(one.name for one in _WORK)]  # type: ignore[valid-type]


@flow(name="job")
def job(name: WorkName = "campaign round", parameters: dict[str, Any] | None = None) -> None:
    """Run the work that another flow has sent to this pool.

    Args:
        name: The work to do.
        parameters: Its parameters.
    """
    chosen = next(one for one in _WORK if one.name == name)
    run_here(chosen, Flow(chosen.fn).validate_parameters(parameters or {}))
