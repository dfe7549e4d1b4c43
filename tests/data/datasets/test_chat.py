import json

import pytest

from bical.data.datasets.layouts import read_dataset
from bical.data.settings import DataSettings

LLAVA = [{"from": "human", "value": "<image>\nAny mass?"}, {"from": "gpt", "value": "Clear."}]
ROLES = [{"role": "system", "content": "Report."}, {"role": "assistant", "content": "Clear."}]


def parts(image):
    return [
        {"role": "user", "content": [image, {"type": "text", "text": "Any mass?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Clear."}]},
    ]


def read(tmp_path, record, **settings):
    (tmp_path / "chat.jsonl").write_text(json.dumps(record))
    return read_dataset(tmp_path / "chat.jsonl", DataSettings(**settings))


@pytest.mark.parametrize(
    "record",
    [
        {"image": "a.png", "conversations": LLAVA},
        {"images": ["a.png"], "messages": ROLES},
        {"messages": parts({"type": "image", "image": "a.png"})},
        {"messages": parts({"type": "image_url", "image_url": {"url": "a.png"}})},
        {"image": "a.png", "report": "Clear.", "messages": [{"from": "gpt", "value": "Other."}]},
    ],
)
def test_the_report_is_the_assistants_turn(tmp_path, record):
    studies = read(tmp_path, record).images
    assert studies[["id", "report"]].to_numpy().tolist() == [["a.png", "Clear."]]


def test_later_answers_are_noted_and_a_chat_with_none_has_no_report(tmp_path):
    record = {"image": "a.png", "conversations": [*LLAVA, {"from": "gpt", "value": "Yes."}]}
    dataset = read(tmp_path, record, columns={"report": "conversations"})
    assert dataset.images["report"].tolist() == ["Clear."]
    assert dataset.notes[0].startswith("Conversations with several answers")
    record["conversations"] = LLAVA[:1]
    assert read(tmp_path, record).images["report"].tolist() == [""]
