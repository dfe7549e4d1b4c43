"""Turning studies and reports into the tokens of a model's chat template."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image

from bical.compute.models import quiet_transformers
from bical.data.studies import Study, StudyImage
from bical.data.views import is_frontal, is_lateral
from bical.errors import BicalError
from bical.generator.vision_language.settings import VisionLanguageOptions

_USUAL_PIXELS = 512
_LONGEST_INDICATION = 1000
_PLACEHOLDER = "REPORT-GOES-HERE"
# The names under which image processors cut an image into tiles.
_TILING = ("do_image_splitting", "do_pan_and_scan", "crop_to_patches")


class Chat:
    """The user's turn holds a study's images, its indication and the instruction. The assistant's
    turn is the report."""

    def __init__(self, folder: Path, options: VisionLanguageOptions) -> None:
        from transformers import AutoConfig, AutoProcessor

        quiet_transformers()
        self._folder, self._options = folder, options
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self.processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        if not getattr(self.processor, "image_processor", None):
            raise BicalError("It has no image processor.")
        self.tokenizer = self.processor.tokenizer
        self.processor.chat_template = self.processor.chat_template or self.tokenizer.chat_template
        if not self.processor.chat_template:
            raise BicalError("It has no chat template.")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "left"
        added = self.tokenizer.added_tokens_decoder
        self._special = {number: token.content for number, token in added.items() if token.special}

        own = getattr(getattr(config, "vision_config", None), "image_size", None)
        self.pixels: int = options.pixels or (own if isinstance(own, int) else _USUAL_PIXELS)
        self._set_tiling(self.processor.image_processor)

        self._before_report, self.end = self._around_a_report()
        self.stops = sorted({self.end, self.tokenizer.eos_token_id} - {None})
        """The tokens that end a report."""
        self.never_written = sorted(self._special.keys() - set(self.stops))
        """The template's own tokens, such as the one that stands for an image."""

    def messages(self, study: Study) -> list[dict[str, Any]]:
        """Return the user's turn. `study` should hold only what the model is to be shown."""
        content = []
        views = pd.Series([image.view for image in study.images], dtype=str)
        for frontal, lateral in zip(is_frontal(views), is_lateral(views), strict=True):
            if frontal or lateral:
                content.append(_text("Frontal view:" if frontal else "Lateral view:"))
            content.append({"type": "image"})
        indication = self._plain(study.indication)[:_LONGEST_INDICATION]
        lines = [f"Indication: {indication}"] if indication else []
        content.append(_text("\n".join([*lines, self._options.instruction])))
        return [{"role": "user", "content": content}]

    def prompts(
        self, studies: Sequence[Study], pictures: Sequence[Sequence[Image.Image]]
    ) -> dict[str, Any]:
        """Return the model's inputs, padded on the left. `pictures` has a list for each study."""
        texts = [
            self._render(self.messages(study), add_generation_prompt=True) for study in studies
        ]
        start = self.tokenizer.bos_token
        inputs = self.processor(
            text=texts,
            images=pictures,
            padding=True,
            padding_side="left",
            add_special_tokens=not (start and texts[0].startswith(start)),
            return_tensors="pt",
        )
        return dict(inputs)

    def blank_prompt(self, images: int = 1) -> dict[str, Any]:
        """Return the model's inputs for one study with this many black images."""
        study = Study((StudyImage("", "", ""),) * images)
        return self.prompts([study], [[Image.new("RGB", (self.pixels,) * 2)] * images])

    def check_detail(self) -> None:
        """Refuse a `split_images` or `pixels` that the model's processor would undo."""
        options, inputs = self._options, self.blank_prompt()
        if options.split_images:
            whole = Chat(self._folder, replace(options, split_images=False)).blank_prompt()
            if inputs["input_ids"].shape == whole["input_ids"].shape:
                raise BicalError(
                    "The model's processor does not cut these images into tiles, so "
                    "vision_language.split_images has no effect. Leave it out."
                )
        values = sum(torch.as_tensor(part).numel() for part in inputs["pixel_values"])
        if (options.pixels or 0) > 1.1 * (side := math.isqrt(values // 3)):
            raise BicalError(
                f"The model's processor shrinks each image to about {side} pixels, so a larger "
                "vision_language.pixels has no effect. Leave it out, or add split_images=true "
                "for a model that can use tiles."
            )

    def tokenize(self, reports: Sequence[str], limit: int) -> list[list[int]]:
        texts = [self._before_report + self._plain(report) for report in reports]
        encoded = self.tokenizer(texts, add_special_tokens=False)["input_ids"]
        return [[*ids, self.end][:limit] for ids in encoded]

    def with_reports(self, prompts: dict[str, Any], reports: Sequence[list[int]]) -> dict[str, Any]:
        """Return the inputs with a report after each prompt, padded on the right."""
        longest, shape = max(map(len, reports)), prompts["input_ids"].shape
        tokens = torch.tensor([ids + [self.end] * (longest - len(ids)) for ids in reports])
        real = torch.arange(longest) < torch.tensor([[len(ids)] for ids in reports])
        inputs = dict(prompts)
        for name, value in prompts.items():
            if name == "input_ids":
                added = tokens
            elif name == "attention_mask":
                added = real.to(value.dtype)
            elif name.endswith(("token_type_ids", "_mask")) and value.shape[:2] == shape:
                # A prompt ends in text, and the report's tokens are marked as that is.
                added = value[:, -1:].expand(-1, longest, *value.shape[2:])
            else:
                continue
            inputs[name] = torch.cat([value, added], 1)
        return inputs

    def _set_tiling(self, images: Any) -> None:
        for name in _TILING:
            if hasattr(images, name):
                setattr(images, name, self._options.split_images)
        if not self._options.split_images and hasattr(images, "max_image_size"):
            # Idefics3 would enlarge the image for tiling, only to shrink it again.
            images.size = type(images.size)(**dict(images.max_image_size))

    def _around_a_report(self) -> tuple[str, int]:
        """Return the text that the template puts before a report, and the token that ends one."""
        question = [{"role": "user", "content": [{"type": "image"}, _text("?")]}]
        prompt = self._render(question, add_generation_prompt=True)
        whole = self._render([*question, {"role": "assistant", "content": [_text(_PLACEHOLDER)]}])
        before, _, after = whole.partition(_PLACEHOLDER)
        ending = self.tokenizer(after, add_special_tokens=False)["input_ids"]
        end = next((token for token in ending if token in self._special), None)
        if end is None and (end := self.tokenizer.eos_token_id) is None:
            raise BicalError("It has no token that ends an answer.")
        gap = before.removeprefix(prompt)
        return gap if gap.isspace() else "", end

    def _render(self, messages: list[dict[str, Any]], **options: bool) -> str:
        return str(self.processor.apply_chat_template(messages, tokenize=False, **options))

    def _plain(self, text: str) -> str:
        """Remove the template's own tokens: `<image>` in an indication would ask for an image."""
        for token in self._special.values():
            text = text.replace(token, " ")
        return text.strip()


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
