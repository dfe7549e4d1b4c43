import json

import pandas as pd
import pytest
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image

from bical.campaign import label_studio
from bical.campaign.answers import submit
from bical.campaign.ledger import Ledger
from bical.errors import BicalError
from tests.campaign.world import command, reports


def written(campaign, folder, *options):
    command("campaign", "next", campaign.path, "--out", folder / "tasks.json", *options)
    config = (folder / "tasks-files/labelling-config.xml").read_text()
    return config, json.loads((folder / "tasks.json").read_bytes())


def annotation(reader, day, text=None, choice=None, **more):
    place = {"id": "Xy3_k9", "to_name": "image", "origin": "manual"}
    box = {"from_name": "report", "type": "textarea", "value": {"text": text}}
    mark = {"from_name": "unusable", "type": "choices", "value": {"choices": [choice]}}
    time = f"2025-03-{day:02}T09:30:00.123456Z"
    return {
        "id": 100 + day,
        "completed_by": reader,
        "result": [place | box] * bool(text) + [place | mark] * bool(choice),
        "was_cancelled": False,
        "ground_truth": False,
        "created_at": time,
        "updated_at": time,
        "lead_time": 41.5,
        "prediction": {},
        "result_count": 1,
    } | more


def export(path, tasks, annotations):
    """Task numbers start at 5, so that one is 7 and one is 12, as are two studies' ids."""
    rest = {"drafts": [], "predictions": [], "meta": {}, "project": 1, "file_upload": "tasks.json"}
    exported = [
        {"id": n, "data": task["data"], "annotations": annotations.get(task["data"]["id"], [])}
        | rest
        for n, task in enumerate(tasks, 5)
    ]
    path.write_text(json.dumps(exported))
    return path


@pytest.mark.parametrize("options", [[], ["--pacs"]])
def test_the_config_and_tasks_pass_the_sdks_validation(hospital, tmp_path, options):
    config, tasks = written(hospital, tmp_path, *options)
    interface = LabelInterface(config)
    interface.validate()
    assert len(tasks) == 6 and all(map(interface.validate_task, tasks))
    assert not interface.validate_task({"data": {"id": "x"}})
    assert interface.validate_annotation(annotation(1, 1, ["Clear."], "Another reason"))
    with Image.open(tmp_path / tasks[0]["data"]["image"].partition("?d=")[2]) as image:
        assert image.format == "PNG"


def test_a_draft_is_a_valid_prediction_and_is_not_an_answer(campaign, tmp_path):
    rows = pd.DataFrame({"id": ["007"], "image": ["a b/c.png"], "draft": ["Clear."]})
    (tmp_path / "t.json").write_text(label_studio.tasks(rows, "http://host/"))
    (task,) = json.loads((tmp_path / "t.json").read_text())
    assert task["data"]["image"] == "http://host/a%20b/c.png"
    assert LabelInterface(label_studio.config(rows)).validate_prediction(task["predictions"][0])
    with pytest.raises(BicalError, match="has no report"):
        submit(campaign, tmp_path / "t.json", "A")


def test_an_export_with_skipped_and_repeated_annotations(campaign, tmp_path):
    _, tasks = written(campaign, tmp_path)
    senior = {"id": 2, "email": "b@example.org", "first_name": "", "last_name": ""}
    annotations = {
        "007": [
            annotation(1, 1, ["Half typ"], was_cancelled=True),
            annotation(senior, 2, ["Mass."]),
        ],
        "7": [annotation(1, 1, was_cancelled=True)],
        "0012": [annotation(1, 4, ["Second.", "Line."]), annotation(1, 3, ["First."])],
        "1e5": [annotation(1, 1, ["Clear."]), annotation(senior, 2, ["Clear."])],
        "3-4": [annotation(senior, 1, ["Edema."], ground_truth=True), annotation(1, 2, ["No."])],
        "=cmd": [annotation(1, 1, choice="Not of diagnostic quality")],
    }
    assert submit(campaign, export(tmp_path / "e.json", tasks, annotations), "me").blank == 3
    expected = {"007": "Mass.", "0012": "Second.\nLine.", "1e5": "Clear.", "3-4": "Edema."}
    assert reports(campaign) == expected | {"=cmd": ""}
    answers = Ledger.read(campaign).answers
    assert answers["=cmd"].unusable == "Not of diagnostic quality"
    assert [answers[s].reader for s in ("007", "0012")] == ["b@example.org", "Label Studio user 1"]

    annotations["7"] += [annotation(1, 5, ["Left."]), annotation(senior, 6, ["Right."])]
    with pytest.raises(BicalError, match="conflicting answers: task") as refused:
        submit(campaign, export(tmp_path / "e.json", tasks, annotations), "me")
    assert "'Left.' by Label Studio user 1 and 'Right.' by b@" in refused.value.details
    submit(campaign, tmp_path / "e.json", "me", replace=True)
    annotations["é<b>"] = [annotation(1, 7, ["Last."])]
    assert len(submit(campaign, export(tmp_path / "e.json", tasks, annotations), "me").new) == 1
    assert reports(campaign)["7"] == "Right."


@pytest.mark.parametrize(("kind", "name"), [("JSON_MIN", "result.json"), ("CSV", "result.csv")])
def test_the_flat_exports_as_the_sdk_converts_them(campaign, tmp_path, kind, name):
    from label_studio_sdk.converter import Converter

    config, tasks = written(campaign, tmp_path)
    annotations = {
        "007": [annotation(1, 1, ['Épanchement, "petit".\nLeft.'])],
        "0012": [annotation(1, 1, ["One.", "Two."])],
        "7": [annotation(1, 1, choice="Another reason")],
        "1e5": [annotation(1, 1, was_cancelled=True)],
    }
    full, flat = export(tmp_path / "e.json", tasks, annotations), tmp_path / "flat"
    Converter(config, None, download_resources=False).convert(full, flat, kind, is_dir=False)
    submit(campaign, flat / name, "me")
    assert reports(campaign) == {
        "007": 'Épanchement, "petit".\nLeft.',
        "0012": "One.\nTwo.",
        "7": "",
    }


@pytest.mark.parametrize(("kind", "name"), [("JSON_MIN", "result.json"), ("CSV", "result.csv")])
def test_a_flat_export_corrects_with_its_newest_annotation(campaign, tmp_path, kind, name):
    from label_studio_sdk.converter import Converter

    config, tasks = written(campaign, tmp_path)
    edited = annotation(1, 1, ["Edited last."], updated_at="2025-03-09T09:30:00Z")
    annotations = {
        "007": [annotation(1, 1, ["First."]), annotation(1, 2, ["Corrected."])],
        "0012": [annotation(1, 1, ["Junior."]), annotation(2, 2, ["Senior."])],
        "7": [edited, annotation(2, 2, ["Made later."])],
    }
    full, flat = export(tmp_path / "e.json", tasks, annotations), tmp_path / "flat"
    Converter(config, None, download_resources=False).convert(full, flat, kind, is_dir=False)
    with pytest.raises(BicalError, match=r"conflicting answers: .* and .*, .* and "):
        submit(campaign, flat / name, "me")
    submit(campaign, flat / name, "me", replace=True)
    assert reports(campaign) == {"007": "Corrected.", "0012": "Senior.", "7": "Edited last."}
