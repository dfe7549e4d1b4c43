"""A package that stands in for RadEval, with its interface and its keys, and no models."""

import json
import os

_PACKAGE = """
import json, os

KEYS = {
    "radgraph": ["radgraph_simple", "radgraph_partial", "radgraph_complete"],
    "radcliq": ["radcliq_v1"],
}


def overlap(reference, output):
    wanted, written = set(reference.split()), set(output.split())
    return len(wanted & written) / len(wanted | written)


class RadEval:
    def __init__(self, metrics, per_sample, show_progress):
        assert per_sample
        (self.metric,) = metrics
        print("Using device: cpu")
        self.record("load")
        if self.metric == "radgraph":
            from RadEval.vendored import VERSION  # as in 2.2.1, by the package's old name
        if self.metric == os.environ.get("STAND_IN_FORBIDDEN"):
            raise OSError("403 Forbidden")
        if self.metric == "green":
            from transformers import AutoConfig

            AutoConfig.from_pretrained(os.environ["STAND_IN_GREEN"], trust_remote_code=True)

    def record(self, what):
        with open(os.environ["STAND_IN_LOG"], "a") as log:
            print(json.dumps([self.metric, what]), file=log)

    def __call__(self, refs, hyps):
        self.record(len(refs))
        if "raise" in hyps:
            raise ValueError(f"cannot read {refs}")
        if "exit" in hyps:
            os._exit(9)
        if "import" in hyps:
            import a_missing_library
        scores = [overlap(r, h) for r, h in zip(refs, hyps) if h not in ("", ".", "skip")]
        if self.metric == "radcliq":
            scores = [2 - score for score in scores]
        keys = KEYS.get(self.metric, [self.metric])
        return {key: [score / 2**n for score in scores] for n, key in enumerate(keys)}
"""


def install_stand_in(folder, monkeypatch, version="2.2.1"):
    """Returns a function that lists what it was asked: [metric, "load" or a number of pairs]."""
    about, log = folder / "radeval-0.dist-info", folder / "log"
    about.mkdir(parents=True)
    (about / "METADATA").write_text(f"Name: radeval\nVersion: {version}\n")
    (folder / "radeval").mkdir()
    (folder / "radeval/__init__.py").write_text(_PACKAGE)
    (folder / "radeval/vendored.py").write_text("VERSION = 1")
    log.touch()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_LOG", str(log))
    monkeypatch.delenv("BICAL_RADEVAL_PYTHON", raising=False)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]
