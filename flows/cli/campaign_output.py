"""What the campaign's commands print."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bical.campaign.answers import Receipt
    from bical.campaign.intake import Admission
    from bical.campaign.ledger import Batch, Ledger, Submission
    from bical.campaign.status import Status


def admission(ledger: Ledger, admitted: Admission) -> None:
    left_out = {f"Left out, {reason}": count for reason, count in admitted.left_out.items()}
    _counts({"Studies taken in": admitted.studies} | left_out)
    if left_out:
        print(f"{ledger.folder.left_out} lists the files that were left out.")
    for note in admitted.notes:
        print(f"Note: {note}")
    if given := admitted.reports:
        print(f"Reports that came with the data: {len(given.new):,}.")
        for line in given.remarks():
            print_safely(line)


def plan(ledger: Ledger) -> None:
    from bical.campaign.start import describe_plan

    print()
    print(
        *describe_plan(ledger),
        f"Next: bical campaign next {ledger.folder.path} --out batch.xlsx\n"
        f"Or, to report in a browser: bical campaign serve {ledger.folder.path} --readers a,b",
        sep="\n\n",
    )


def batch(ledger: Ledger, written: Batch, studies: int, out: Path) -> None:
    from bical.campaign import sheets

    part = f"{studies:,} of its {len(written.ids):,}" if studies < len(written.ids) else studies
    print(f"Batch {written.number}: {part} studies to report, in {out}")
    if sheets.is_for_label_studio(out):
        print(f"Labelling config: {sheets.files_folder(out) / sheets.LABELLING_CONFIG}")
    else:
        print(f"Contact sheet: {sheets.files_folder(out) / sheets.CONTACT_SHEET}")
    if ledger.folder.room.exists():
        print("The reading room may hand these out too. --readers keeps them for the sheets.")
    _other_batches(ledger, written)


def shares(
    ledger: Ledger, written: Batch, studies: Mapping[str, int], paths: Mapping[str, Path]
) -> None:
    from bical.campaign import sheets

    print(f"Batch {written.number}:")
    for reader, out in paths.items():
        where = f"{studies[reader]:,} to report, in {out}, with {sheets.files_folder(out)}"
        print(f"  {reader}: {where if studies[reader] else 'no study is left for them'}")
    _other_batches(ledger, written)


def links(by_name: Mapping[str, str | None]) -> None:
    width = max(map(len, by_name))
    for name, link in by_name.items():
        revoked = "is revoked. The lead's page can give them a new link."
        print(f"{name:<{width}}  {link or revoked}")
    print("\nSend each reader their own link, and nobody else's. Ctrl-C stops.", flush=True)


def _other_batches(ledger: Ledger, written: Batch) -> None:
    if others := [str(b.number) for b in ledger.open_batches if b.number != written.number]:
        print(f"Also open: batch {', '.join(others)}. --number writes one again.")


def receipt(ledger: Ledger, taken: Receipt) -> None:
    for line in taken.remarks():
        print_safely(line)
    print(taken.summary())
    if unasked := sum(answer.id not in ledger.asked for answer in taken.new):
        print(f"Of those, answers to studies that were in no batch: {unasked:,}.")
    print(f"Studies still waiting for an answer: {len(ledger.waiting):,}.")


def undone(ledger: Ledger, entry: Submission) -> None:
    source = f"{entry.file}, {entry.reader}" if entry.signing else entry.file
    print_safely(f"Undid submission {entry.number} ({source}); answers: {len(entry.accepted):,}.")
    if others := sum(answer.id in ledger.answers for answer in entry.accepted):
        print(f"Of those studies, {others:,} now count another answer, such as a signed report.")
    print(f"It is kept in {ledger.folder.submission(entry.number)}")


def held_back(ledger: Ledger) -> None:
    from bical.data.io.tables import read_table

    reasons = read_table(ledger.folder.held_back, ["reason"])["reason"].value_counts()
    for reason, count in reasons.items():
        print(f"Held back, because {reason}: {count:,}.")
    if len(reasons):
        print(f"{ledger.folder.held_back} lists them.")


def history(ledger: Ledger) -> None:
    undone = {entry.undoes: entry.number for entry in ledger.submissions}
    for entry in ledger.submissions:
        readers = ", ".join(dict.fromkeys(a.reader for a in entry.accepted)) or entry.reader
        what = f"{entry.file}, {len(entry.accepted):,} taken"
        what = f"{entry.file}, a second reading" if entry.signing and entry.set_aside else what
        what += f" (undone by {undone[entry.number]})" if entry.number in undone else ""
        what = f"undoes {entry.undoes}" if entry.undoes else what
        print_safely(f"{entry.number:>4}  {entry.time}  {readers}  {what}")
    if not ledger.submissions:
        print("Nothing has been submitted yet.")


def status(ledger: Ledger, found: Status) -> None:
    from bical.campaign.status import MEANINGS, write_report

    _counts({MEANINGS[key]: count for key, count in found.counts.items()})
    print()
    print(*found.results.summary(), found.next_step, write_report(ledger, found), sep="\n\n")


def print_safely(line: str) -> None:
    """Print a line that holds text from a user's file."""
    from bical.campaign.answers import printable

    print(printable(line))


def _counts(counts: Mapping[str, int]) -> None:
    width = max(map(len, counts))
    for what, count in counts.items():
        print(f"{what:<{width}}  {count:>7,}")
