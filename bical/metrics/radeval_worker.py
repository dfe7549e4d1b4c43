"""A script that answers requests for RadEval's scores, with one line of JSON for each.

It may run in an environment that has RadEval and not bical, so it imports nothing of ours.
"""

import builtins
import json
import os
import re
import sys
import traceback
from importlib.metadata import PackageNotFoundError, version
from typing import Any


def main() -> None:
    # RadEval prints as it works, so the answers get the standard output to themselves.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        print(json.dumps({"version": version("radeval")}), file=answers)
    except PackageNotFoundError:
        print(json.dumps({"version": None}), file=answers)
        return
    accept_old_name()
    scorers: dict[str, Any] = {}
    # RadCliQ reuses its word weights if a list of references has the id() of the last one. Keeping
    # each metric's last list alive stops a new list from being given that id.
    last_references: dict[str, list[str]] = {}
    for line in sys.stdin:
        request = json.loads(line)
        metric, references = request["metric"], request["references"]
        try:
            if metric not in scorers:
                if metric == "green":
                    pin_remote_code()
                from radeval import RadEval

                scorers[metric] = RadEval(metrics=[metric], per_sample=True, show_progress=False)
            scores = scorers[metric](refs=references, hyps=request["generated"])
            last_references[metric] = references
            answer: Any = {"scores": {key: list(map(float, row)) for key, row in scores.items()}}
        except Exception as error:
            traceback.print_exc()
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            answer = {"loaded": metric in scorers, "missing": missing}
        print(json.dumps(answer), file=answers)


def pin_remote_code() -> None:
    """Let a model's repository run code only at the commit that BICAL_GREEN_REVISION names.

    RadEval loads GREEN with trust_remote_code=True and no revision, which would run whatever the
    repository holds that day, in a process that is given patients' reports.
    """
    # Every loader of transformers fetches a repository's code through this function.
    from transformers import dynamic_module_utils

    usual, commit = dynamic_module_utils.get_cached_module_file, os.getenv("BICAL_GREEN_REVISION")

    def pinned(repository: str, *arguments: Any, **keywords: Any) -> Any:
        if not re.fullmatch("[0-9a-f]{40}", commit or ""):
            raise PermissionError(
                f"{repository} wants to run code of its own. Read the code of one of its commits, "
                "and set BICAL_GREEN_REVISION to that commit's 40 hex digits."
            )
        return usual(repository, *arguments, **keywords | {"revision": commit})

    dynamic_module_utils.get_cached_module_file = pinned


def accept_old_name() -> None:
    """Read `RadEval` as `radeval` in imports. In 2.2.1, RadGraph still uses the package's old name.

    A second name in sys.modules would load its modules twice.
    """
    usual = builtins.__import__

    def renaming(name: str, *arguments: Any, **keywords: Any) -> Any:
        if name.startswith("RadEval."):
            name = name.replace("RadEval", "radeval", 1)
        return usual(name, *arguments, **keywords)

    builtins.__import__ = renaming


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # With several GPUs, GREEN starts a process for each.
    pin_remote_code()
