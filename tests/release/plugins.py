"""The examples of the first release's manual: its strategy as written there, and its generator
after the changelog's upgrade step."""

import json
from dataclasses import dataclass

import pandas as pd

from bical.data import load_image
from bical.encoders.image import ImageEncoder
from bical.encoders.neighbours import nearest_among
from bical.generator import Traits
from bical.generator.encoder_decoder.settings import Recipe
from bical.strategies import Needs


@dataclass(frozen=True)
class Longest:
    """The studies that the model has most to say about."""

    cap: int = 100

    version = 1
    needs = Needs(generations=True)

    def select(self, query):
        texts = query.generations.loc[query.candidates, "generated"]
        return query.pick_highest(texts.str.count(r"\S+").clip(upper=self.cap))


class Retrieval:
    """Writes the report of the nearest labelled image."""

    version = 1
    Settings = Recipe

    @staticmethod
    def traits(recipe):
        return Traits(models=(recipe.architecture.encoder,), writes_untrained=True)

    def __init__(self, recipe, context):
        self.encoder = ImageEncoder.pretrained(recipe.architecture.encoder, context.runtime)

    def fit(self, images, reports):
        self.known = {"vectors": self.encoder.embed(images).tolist(), "reports": list(reports)}
        return pd.DataFrame({"step": [1], "loss": [0.0]})

    def generate(self, images):
        nearest = nearest_among(self.encoder.embed(images), self.known["vectors"], k=1)
        texts = [self.known["reports"][row] for row in nearest[:, 0]]
        return pd.DataFrame({"generated": texts, "log_probability": 0.0})

    def save(self, folder):
        (folder / "known.json").write_text(json.dumps(self.known))

    def load(self, folder):
        self.known = json.loads((folder / "known.json").read_text())


class Inspecting(Retrieval):
    """Also uses the other names that the manual promises to a generator."""

    @dataclass(frozen=True)
    class Settings(Recipe):
        colour: str = "white"

    def __init__(self, recipe, context):
        super().__init__(recipe, context)
        assert (recipe.training.epochs, recipe.decoding.max_new_tokens) == (25, 24)
        assert recipe.colour == "grey"

    def fit(self, images, reports):
        assert [load_image(path).size for path in images.paths] == [(48, 48)] * len(reports)
        return super().fit(images, reports)

    def embed(self, images):
        return self.encoder.embed(images)

    def generate_with_dropout(self, images, passes, seed):
        table = self.generate(images)
        table = table.loc[table.index.repeat(passes)].reset_index(drop=True)
        return table.assign(**{"pass": table.index % passes})
