"""Write Label Studio's tasks and labelling config, and read its exports."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from bical.errors import BicalError

LOCAL_FILES = "/data/local-files/?d="
ORDER = ("updated_at", "created_at", "annotation_id")
"""The columns of a JSON-MIN or CSV export that tell which annotation is the newest."""

_CONFIG = """\
<View style="display: flex; gap: 1.5em; align-items: flex-start">
  <View style="flex: 3">
    <Image name="image" {images} maxWidth="100%" zoom="true" zoomControl="true"
           brightnessControl="true" contrastControl="true"/>
  </View>
  <View style="flex: 2">
    <Text name="study" value="$id"/>{identifiers}{indication}{notes}
    <Header value="Report"/>
    <TextArea name="report" toName="image" rows="10" editable="true" maxSubmissions="1"/>
    <Header value="Or why it cannot be reported"/>
    <Choices name="unusable" toName="image" choice="single">
      <Choice value="Not a frontal chest film"/>
      <Choice value="Not of diagnostic quality"/>
      <Choice value="Shows who the patient is"/>
      <Choice value="Another reason"/>
    </Choices>
  </View>
</View>
"""
_IDENTIFIERS = """
    <Text name="accession" value="$accession"/>
    <Text name="study_uid" value="$study_uid"/>"""
_INDICATION = """
    <Header value="Indication"/>
    <Text name="indication" value="$indication"/>"""
_NOTES = """
    <Header value="The model's suggestions and notes"/>
    <Text name="draft_notes" value="$draft_notes"/>
    <Header value="Not assessed by the model"/>
    <Text name="not_assessed" value="$not_assessed"/>"""
_SHOWN = ("id", "accession", "study_uid", "indication", "suggested", "not_assessed", "draft_notes")


def config(sheet: pd.DataFrame) -> str:
    return _CONFIG.format(
        images='valueList="$images"' if "image_2" in sheet else 'value="$image"',
        indication=_INDICATION if "indication" in sheet else "",
        identifiers=_IDENTIFIERS if "accession" in sheet else "",
        notes=_NOTES if "draft_notes" in sheet else "",
    )


def tasks(sheet: pd.DataFrame, image_url: str) -> str:
    """Return JSON with a task for each row of a batch's sheet. A draft becomes a prediction."""
    found = []
    for row in sheet.to_dict("records"):
        data = {key: row[key] for key in _SHOWN if key in row}
        urls = [image_url + quote(row[key]) for key in row if key.startswith("image") and row[key]]
        further = {"images": urls} if "image_2" in row else {}
        task: dict[str, Any] = {"data": data | {"image": urls[0]} | further}
        if draft := row.get("draft"):
            box = {"from_name": "report", "to_name": "image", "type": "textarea"}
            result = [box | {"value": {"text": [draft]}}]
            task["predictions"] = [{"model_version": "bical draft", "result": result}]
        found.append(task)
    return json.dumps(found, indent=1, ensure_ascii=False) + "\n"


def read_export(path: Path, content: bytes) -> list[tuple[str, dict[str, str]]]:
    """Read a JSON or JSON-MIN export. Return each answer's place in the file, and its cells."""
    try:
        exported = json.loads(content)
        tasks = [(_task_name(task, n), task) for n, task in enumerate(exported, 1)]
        if any("data" in task for _, task in tasks):
            found = [(place, cells) for place, task in tasks for cells in _answers(task)]
        else:
            found = read_flat(tasks)
        json.dumps(found, ensure_ascii=False).encode()  # fails on an unpaired surrogate
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BicalError(
            f"{path} is not a Label Studio export, or is cut off. Export the project as JSON.",
            repr(error)[:200],
        ) from None
    return found


def _task_name(task: dict[str, Any], position: int) -> str:
    """Use Label Studio's own number. Any other id could be a study's, and this reaches Prefect."""
    return f"task {task['id'] if isinstance(task.get('id'), int) else position}"


def read_flat(rows: list[tuple[str, dict[str, Any]]]) -> list[tuple[str, dict[str, str]]]:
    """Keep each reader's latest answer from the rows of a JSON-MIN or CSV export, newest last."""
    table = pd.DataFrame([{key: _text(row.get(key)) for key in ORDER} for _, row in rows])
    table = table.reindex(columns=list(ORDER))
    updated, created = (
        pd.to_datetime(table[key], errors="coerce", utc=True, format="ISO8601") for key in ORDER[:2]
    )
    numbers = pd.to_numeric(table["annotation_id"], errors="coerce")
    ages = pd.DataFrame({"time": updated.fillna(created), "number": numbers})
    # These exports list a task's newest annotation first, which decides if nothing else does.
    oldest_first = ages[::-1].sort_values(["time", "number"], kind="stable", na_position="first")
    latest: dict[object, tuple[str, dict[str, str]]] = {}
    for index in oldest_first.index:
        place, cells = rows[index][0], _from_flat(rows[index][1])
        is_answer = cells["image"] and (cells["report"] or cells["unusable"])
        key = (cells["image"], cells["reader"]) if is_answer else index
        latest.pop(key, None)
        latest[key] = place, cells
    return list(latest.values())


def _from_flat(row: dict[str, Any]) -> dict[str, str]:
    """Read a row of a JSON-MIN or CSV export. Its `id` is the task's, not the study's."""
    cells = {key: _text(row.get(key)) for key in ("image", "report", "unusable")}
    if cells["report"].startswith('{"text":'):  # several entries in the box, in a CSV
        with suppress(ValueError, RecursionError):
            cells["report"] = _text(json.loads(cells["report"]))
    return cells | {"reader": _reader(row.get("annotator", row.get("reader")))}


def _answers(task: dict[str, Any]) -> Iterator[dict[str, str]]:
    """Yield each reader's latest answer, or one blank. Ground truth overrules other answers."""
    keys = {key: _text(task["data"].get(key)) for key in ("id", "image", "accession", "study_uid")}
    given = [note for note in task.get("annotations") or [] if not note.get("was_cancelled")]
    given = [note for note in given if note.get("ground_truth")] or given
    latest: dict[str, dict[str, str]] = {}
    for note in sorted(given, key=lambda n: n.get("updated_at") or n.get("created_at") or ""):
        results = [r for r in note.get("result") or [] if "value" in r]
        # By type, so that a config whose text box was renamed, or split in two, still reads.
        report = _text([r["value"]["text"] for r in results if r.get("type") == "textarea"])
        marks = [r["value"].get("choices") for r in results if r.get("from_name") == "unusable"]
        if report or _text(marks):
            reader = _reader(note.get("completed_by"))
            latest.pop(reader, None)
            latest[reader] = {"report": report, "unusable": _text(marks), "reader": reader}
    return (keys | cells for cells in list(latest.values()) or [{}])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return _text(value.get("text") or value.get("choices"))
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    return "" if value is None else str(value).strip()


def _reader(who: Any) -> str:
    name = _text(who.get("email") or who.get("id") if isinstance(who, dict) else who)
    number = name.removesuffix(".0")
    return f"Label Studio user {number}" if number.isdecimal() else name
