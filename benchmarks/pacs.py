"""Pull 200 IU X-Ray studies from Orthanc by each protocol, through a kill and a restart.

    python -m benchmarks.pacs DATA

DATA holds `iu_cxr`. The studies lie among CT, knee and out-of-range ones. Searches are cut at 25,
and 80 chest studies share one day, some with no time. The command is killed after a fifth of the
files, and run again. The server is killed after half of them, and started three seconds later.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from pydicom import uid

from bical.data.intake import load_studies
from bical.data.settings import DataSettings
from tests.pacs.world import PASSWORD, USER, Orthanc, instance, pulled_uids, report, sections
from tests.processes import wait_until

STUDIES, BUSY_DAY, OTHERS = 200, 80, 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data / "iu_cxr"
    os.environ.update(BICAL_PACS_USER=USER, BICAL_PACS_PASSWORD=PASSWORD)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Orthanc(Path(scratch), LimitFindResults=25, LimitFindInstances=25) as orthanc,
    ):
        wanted = fill(orthanc, data)
        sources = {
            "DICOMweb": [orthanc.web],
            "C-GET": [orthanc.dicom],
            "C-MOVE": [orthanc.dicom, "--move-port", str(orthanc.move_port)],
        }
        for name, source in sources.items():
            folder = Path(scratch, name)
            pull_through_failures(orthanc, source, folder, len(wanted))
            assert pulled_uids(folder) == sorted(wanted)
            studies = load_studies(folder, DataSettings(), decode=False)
            rows = pd.concat([studies.rows, studies.left_out()])
            reported = (rows["report"] != "").sum()
            print(
                f"{name}: {len(rows)} studies, {reported} reported, {len(wanted)} files, no other"
            )


def fill(orthanc: Orthanc, data: Path) -> list[str]:
    """Store the studies, half of them with their reports. Return the UIDs that should be pulled."""
    kinds = [
        {"Modality": "CT", "SOPClassUID": uid.CTImageStorage},
        {"BodyPartExamined": "KNEE"},
        {},
    ]
    for n in range(1001, 1001 + OTHERS):
        day = {"StudyDate": "20240131" if kinds[n % 3] else "20231231"}
        orthanc.add(instance(n, **kinds[n % 3], **day), report(n, sections("Other.", ""), **day))
    table = pd.read_csv(data / "manifest.csv", dtype=str, keep_default_na=False)
    studies, wanted = list(table.groupby("study_id", sort=False))[:STUDIES], []
    for n, (_, rows) in enumerate(studies, 1):
        tags = {"StudyDate": "20240131" if n <= BUSY_DAY else f"202402{n % 20 + 1:02}"}
        tags |= {"StudyTime": ""} if n % 10 == 0 else {}
        first, files = rows.iloc[0], []
        for series, row in enumerate(rows.itertuples(), 1):
            pixels = np.asarray(Image.open(data / row.image).convert("L"))
            view = "PA" if row.view == "frontal" else "LL"
            own = {"ViewPosition": view, "ReasonForTheRequestedProcedure": row.indication[:64]}
            files.append(instance(n, series, pixels, **tags, **own))
        if n % 2:
            files.append(report(n, sections(first["findings"], first["impression"]), **tags))
        orthanc.add(*files)
        wanted += [file.SOPInstanceUID for file in files]
    return wanted


def pull_through_failures(orthanc: Orthanc, source: list[str], folder: Path, files: int) -> None:
    command = ["bical", "pacs", "pull", *source, str(folder), "--since", "2024-01-01"]

    def start_and_wait_for(share: float) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command)
        wait_until(lambda: len(list(folder.glob("[!.]*/*.dcm"))) > share * files, 600, 0.5)
        return process

    first = start_and_wait_for(0.2)
    first.kill()
    first.wait()
    second = start_and_wait_for(0.5)
    orthanc.kill()
    time.sleep(3)
    orthanc.start()
    assert second.wait() == 0
    assert "Files fetched: 0." in subprocess.check_output(command, text=True)


if __name__ == "__main__":
    main()
