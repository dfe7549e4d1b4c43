"""Synthetic films and drafts."""

import numpy as np
import pydicom
from PIL import Image

from bical.data.settings import DataSettings
from bical.drafts.inputs import read_requests
from bical.generator.drafts import Draft, Prediction
from tests.campaign.world import write_dicom


def film(view="frontal", seed=0, size=96):
    """A crude chest: two dark lungs beside a bright midline, or one lung seen from the side."""
    y, x = np.mgrid[:size, :size] / size
    pixels = np.full((size, size), 190.0)
    lungs = [(0.3, 0.13), (0.7, 0.13)] if view == "frontal" else [(0.5, 0.3)]
    for centre, width in lungs:
        pixels[((x - centre) / width) ** 2 + ((y - 0.45) / 0.32) ** 2 < 1] = 60
    if view == "black":
        return np.zeros((size, size), np.uint8)
    return (pixels + np.random.default_rng(seed).normal(0, 4, pixels.shape)).astype(np.uint8)


def write_png(path, view="frontal", seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(film(view, seed)).save(path)
    return path


def write_film(path, patient, view="frontal", **tags):
    """A DICOM file whose pixels show `view`. Its header says PA unless `tags` say otherwise."""
    usual = {"SeriesInstanceUID": f"1.2.826.98.{patient}", "StudyDate": "20240131"}
    write_dicom(path, patient, **usual | tags)
    dataset = pydicom.dcmread(path)
    pixels = film(view, list(path.name.encode()))
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    dataset.save_as(path)
    return path


def requests_by_id(*sources, **settings):
    return {request.id: request for request in read_requests(sources, DataSettings(**settings))}


def drafts_of(source, **changes):
    """The same made-up draft for each study, so that the writers are tested without a model."""
    usual = {
        "text": "The heart is enlarged. Echo is advised.",
        "findings_section": "The heart is enlarged.",
        "impression_section": "Echo is advised.",
        "stated": (Prediction("Cardiomegaly", 0.7, "The heart is enlarged."),),
        "suggested": (Prediction("Edema", 0.25, "There is edema."),),
        "not_assessed": ("Fracture",),
        "probabilities": {"No Finding": 0.2, "Edema": 0.25, "Cardiomegaly": 0.7, "Fracture": 0.03},
        "checked": True,
    }
    return [
        (one, Draft(warning=" ".join(one.warnings), **(usual | changes if one.study else {})))
        for one in requests_by_id(source).values()
    ]
