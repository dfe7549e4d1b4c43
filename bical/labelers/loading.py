"""Find the labeler that the settings name: ours, a plug-in, or a trained classifier."""

import re
from pathlib import Path

from bical.compute import plugins
from bical.data.dataset import Dataset
from bical.errors import BicalError
from bical.labelers.given import GivenLabeler
from bical.labelers.interface import Labeler
from bical.labelers.settings import BUILT_IN, LabelerSettings
from bical.labelers.trained import TrainedLabeler


def for_dataset(settings: LabelerSettings, dataset: Dataset) -> LabelerSettings:
    """Return the settings of the labeler that gives the truth of this data set's answers."""
    given = dataset.findings or ()
    with_reports = bool(given) and dataset.has_reports
    return settings.model_copy(update={"given": given, "given_with_reports": with_reports})


def load_labeler(settings: LabelerSettings, device: str = "cpu") -> Labeler:
    """Build the labeler. If something that it needs is missing, raise BicalError at once."""
    if settings.given:
        of_text = settings.model_copy(update={"given": ()})
        reader = load_labeler(of_text, device) if settings.given_with_reports else None
        return GivenLabeler(settings.given, reader)
    if Path(settings.name).is_absolute():
        return TrainedLabeler(Path(settings.name), device)
    known = plugins.registry("bical.labelers", BUILT_IN)
    labeler: Labeler = plugins.load_class(known, settings.name, "labeler")(settings, device)
    # Cached labels and stored scores are kept in files that are named after these two.
    safe = re.fullmatch(r"[\w.+-]+ [\w.+-]+", f"{labeler.name} {labeler.version}")
    if not safe or (labeler.name in BUILT_IN and labeler.name != settings.name):
        raise BicalError(
            f"The labeler {settings.name} needs its own `name` and a `version`, both made of "
            "letters, digits and . + - _ only."
        )
    return labeler
