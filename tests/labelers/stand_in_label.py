"""Stands in for the CheXpert labeler's label.py, with its interface and its faults.

It is not that labeler: it knows two words. STAND_IN_FAULT chooses a fault, and each run appends
its process id and its number of reports to the file STAND_IN_LOG.
"""

import argparse
import csv
import os
import sys
import time
from pathlib import Path

COLUMNS = (
    "Support Devices,Fracture,Pleural Other,Pleural Effusion,Pneumothorax,Atelectasis,Pneumonia,"
    "Consolidation,Edema,Lung Opacity,Lung Lesion,Cardiomegaly,"
    "Enlarged Cardiomediastinum,No Finding"
)
WORDS = {"effusion": "Pleural Effusion", "cardiomegaly": "Cardiomegaly"}

parser = argparse.ArgumentParser()
parser.add_argument("--reports_path", type=Path, required=True)
parser.add_argument("--output_path", type=Path, required=True)
arguments = parser.parse_args()
fault = os.environ.get("STAND_IN_FAULT")
assert Path("label.py").exists(), "it finds its phrases from the working folder"

with arguments.reports_path.open(encoding="utf-8", newline="") as file:
    reports = [report for (report,) in csv.reader(file)]
with Path(os.environ["STAND_IN_LOG"]).open("a") as log:
    print(os.getpid(), len(reports), file=log)
if {"", "NA", "N/A", "None", "null", "NaN"} & set(reports):
    sys.exit("AttributeError: 'float' object has no attribute 'lower'")
if fault == "crash":
    sys.exit(f"Failed on {reports[1]}")
if fault == "hang":
    time.sleep(60)
while fault == "wait for another" and Path(log.name).read_text().count("\n") < 2:
    time.sleep(0.01)

rows = []
for number, report in enumerate(reports):
    parser_works = fault != "no parser" and not (fault == "parser dies" and number > 0)
    row = {"Reports": report}
    for word, finding in WORDS.items():
        if word in report.lower():
            row[finding] = 0.0 if parser_works and f"no {word}" in report.lower() else 1.0
    rows.append(row)
if fault != "no output":
    with arguments.output_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["Reports", *COLUMNS.split(",")])
        writer.writeheader()
        writer.writerows(rows[1:] if fault == "loses a row" else rows)
