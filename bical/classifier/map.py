"""Reports as points: t-SNE of the encoder's states, with k-means clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from bical.classifier.labels import POSITIVE, Label
from bical.classifier.model import Classifier, fast_tokenizer
from bical.compute.models import resolve_model, token_limit
from bical.encoders.backbone import load_pretrained
from bical.errors import BicalError

CORE = 0.75
NOTHING = "none found"


@dataclass(frozen=True)
class ReportMap:
    points: dict[str, pd.DataFrame]
    """What `project` gives for each encoder, by the title of its panel."""
    colours: pd.Series
    """The name that each report is coloured by."""
    ids: pd.Series
    """Each report's id, or "", by its row in the table."""


def name_answers(classes: np.ndarray, labels: Sequence[Label]) -> pd.Series:
    """Name each report by its class or, if there are several labels, by its rarest finding."""
    said = pd.DataFrame(
        {label.name: np.array(label.classes)[classes[:, at]] for at, label in enumerate(labels)}
    )
    if len(labels) == 1 or not all(label.coded for label in labels):
        return said.iloc[:, 0]
    found = said == POSITIVE
    by_rarity = found[found.sum().sort_values(kind="stable").index]
    return by_rarity.idxmax(axis=1).where(found.any(axis=1), NOTHING)


def project(states: np.ndarray, clusters: int) -> pd.DataFrame:
    """x, y, cluster, and `core`: whether it is among the 75% nearest to its cluster's centre."""
    perplexity = min(30, (len(states) - 1) / 3)
    points = TSNE(perplexity=perplexity, random_state=0).fit_transform(normalize(states))
    means = KMeans(min(clusters, len(points)), n_init=10, random_state=0).fit(points)
    table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "cluster": means.labels_})
    distance = pd.Series(means.transform(points).min(axis=1)).groupby(table["cluster"])
    nearest = distance.rank(method="first") <= np.ceil(CORE * distance.transform("size"))
    return table.assign(core=nearest)


def without_fine_tuning(name: str, like: Classifier) -> Classifier:
    """Return `like` with the pretrained encoder `name` and no head. Only its `states` work."""
    try:
        path = resolve_model(name).path
    except BicalError as error:
        cure = "Name the encoder from before fine-tuning with --before."
        raise BicalError(f"{error} {cure}", error.details) from None
    encoder, tokenizer = load_pretrained(path).to(like.device), fast_tokenizer(path)
    limit = min(like.max_tokens, token_limit(encoder, tokenizer))
    network = torch.nn.ModuleDict({"encoder": encoder})
    return replace(like, network=network, tokenizer=tokenizer, max_tokens=limit)
