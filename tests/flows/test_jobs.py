import json
from pathlib import Path
from unittest.mock import patch

from bical.drafts.labelled import Options
from flows import jobs
from flows.runtime import pools
from tasks import evaluate


def test_a_worker_gets_a_task_with_the_parameters_that_were_sent():
    given = {"model": Path("/m"), "data": Path("/d"), "out": Path("/o"), "against": None}
    given |= {"options": Options(["sex"], ["A=B"], "w", ["data.seed=1"]), "local_copy": Path("/c")}
    with (
        patch.object(pools, "FlowRunContext") as context,
        patch.object(pools, "_first_with_workers", return_value="cpu"),
        patch.object(pools, "run_in_pool", return_value={}) as send,
    ):
        context.get().flow_run.work_pool_name = "bical-control"
        pools.run_on_worker(evaluate.evaluate, **given)
    [call] = json.loads(json.dumps(send.call_args.args[0])).values()
    with patch.object(jobs, "run_here") as run:
        jobs.job.fn(**jobs.job.validate_parameters(call))
    run.assert_called_once_with(evaluate.evaluate, given)
