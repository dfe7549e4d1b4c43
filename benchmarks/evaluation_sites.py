"""A model of IU X-Ray at NIH, and the reverse, before and after local thresholds.

python benchmarks/evaluation_sites.py DATA OUT

DATA holds iu_cxr and nih_cxr. Each model learns from 1,000 random studies, without the patch
network, which would encode every image three more times. OUT gets a model card for each direction
with the model as it is, on all studies, and one for its local copy. The table compares the two on
the half of the patients who did not set the copy's thresholds.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

import bical

SITES = {"iu_cxr": [], "nih_cxr": ["data.columns.labels=findings"]}
TRAINING = [
    "strategies=random",
    "seeds=0",
    "rounds=1",
    "batch=1000",
    "composed.patch_network=never",
]
METRICS = ["auc", "sensitivity", "specificity", "stated_sensitivity", "stated_ppv", "cases_denied"]


def transfer(data: Path, out: Path, source: str, target: str) -> pd.DataFrame:
    run = bical.run(data / source, "composed", [*TRAINING, *SITES[source]], out / source)
    options = {"by": "sex,age,view", "settings": SITES[target]}
    bical.evaluate(run, data / target, out=out / f"at-{target}", **options)
    copy, local = out / f"copy-for-{target}", out / f"at-{target}-local"
    shutil.rmtree(copy, ignore_errors=True)
    after = bical.evaluate(run, data / target, out=local, local_thresholds=copy, **options)
    both = {"before": pd.read_parquet(local / "other-metrics.parquet"), "after": after}
    rows = pd.concat(both, names=["thresholds"]).query("by == 'all'").reset_index()
    table = rows.pivot_table("value", ["finding", "positives", "thresholds"], "metric", sort=False)
    return table.reindex(columns=METRICS)


if __name__ == "__main__":
    for sites in (list(SITES), list(SITES)[::-1]):
        found = transfer(Path(sys.argv[1]), Path(sys.argv[2]), *sites)
        print(" at ".join(sites), found.round(2).to_string(), sep="\n", flush=True)
