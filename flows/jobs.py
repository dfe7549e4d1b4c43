"""The flow that a CPU or GPU worker runs for work that `pools.run_on_worker` has sent to it."""

from typing import Any, Literal, TypeAlias

from prefect import Flow, flow

from flows import campaign, classifier, evaluate, pacs

_FLOWS: list[Flow[..., Any]] = [
    campaign.advance,
    classifier.train,
    classifier.tune,
    evaluate.evaluate_job,
    evaluate.monitor_job,
    pacs.draft_new,
]

FlowName: TypeAlias = Literal[*(one.name for one in _FLOWS)]  # type: ignore[valid-type]


@flow(name="job")
def job(name: FlowName = "campaign round", parameters: dict[str, Any] | None = None) -> None:
    """Run the work that another flow has sent to this pool.

    Args:
        name: The flow to run.
        parameters: Its parameters.
    """
    chosen = next(one for one in _FLOWS if one.name == name)
    chosen.fn(**chosen.validate_parameters(parameters or {}))
