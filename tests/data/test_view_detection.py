import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from bical.data import load_image
from bical.data.view_detection import view_scores
from bical.data.views import CLEARLY, DOUBTFUL, LIKELY, standard_view
from tests.data.chests import write_chests


def test_a_chest_is_one_view_and_anything_else_is_neither(tmp_path):
    frontal, lateral = map(load_image, write_chests(tmp_path, "FL"))
    assert view_scores(frontal).frontal > CLEARLY and view_scores(lateral).lateral > CLEARLY
    assert view_scores(ImageOps.mirror(lateral)) == view_scores(lateral)
    noise = [np.random.default_rng(n).integers(256, size=(n, n), dtype="u1") for n in range(8, 200)]
    odd = [frontal.rotate(90), frontal.rotate(180), ImageOps.invert(frontal)]
    assert max(view_scores(image).frontal for image in odd) < DOUBTFUL
    assert max(max(view_scores(Image.fromarray(pixels))) for pixels in noise) < LIKELY


@pytest.mark.parametrize(
    ("name", "view", "most_warned", "fewest_warned"),
    [("nih_cxr", "AP", 2, 0), ("iu_cxr", "lateral", 100, 95)],
)
def test_real_films(real_data, name, view, most_warned, fewest_warned):
    table = pd.read_csv(real_data / name / "manifest.csv")
    files = table.loc[table["view"] == view, "image"].tail(100)
    warned = sum(view_scores(load_image(real_data / name / f)).frontal < DOUBTFUL for f in files)
    assert fewest_warned <= warned <= most_warned


@pytest.mark.parametrize(
    ("view", "spellings"),
    [
        ("PA", ["pa", "POSTERO_ANTERIOR", "postero-anterior", "Posteroanterior", "P.A.", "PA LLD"]),
        ("AP", ["AP Supine", "ANTERO_POSTERIOR", "AP_horizontal", "anterior posterior"]),
        ("FRONTAL", ["Frontal", "AP/PA", "left lateral decubitus"]),
        ("LATERAL", ["L", "Lat", "LEFT_LATERAL", "XTABLE LATERAL", "latero-lateral"]),
        ("OBLIQUE", ["LAO", "postero-anterior oblique"]),
        ("", ["", "UNKNOWN", "PA and lateral", "LAT/AP", "Chest"]),
    ],
)
def test_spellings_of_views(view, spellings):
    assert {text: standard_view(text) for text in spellings} == dict.fromkeys(spellings, view)
