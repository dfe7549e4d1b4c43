import re
from pathlib import Path

import pytest

import bical
from bical.errors import BicalError


def test_the_docs_example_runs(capsys):
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert len(names["picks"]) == 20 and names["picks"]["id"].min() > 2
    assert capsys.readouterr().out.endswith(
        "0    1.0\nName: Pleural Effusion, dtype: float64\n1.0\n"
    )


@pytest.mark.parametrize(
    "arguments",
    [("Clear.", "Clear."), (["a"], ["a", "b"]), (["a"], [None]), (["a"], ["a"], "bleu")],
)
def test_score_names_a_mistake(arguments):
    with pytest.raises(BicalError):
        bical.score(*arguments)
