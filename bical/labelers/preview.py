"""Show a site what a change to its findings would do to its reports, before anything changes."""

import pandas as pd

from bical.errors import BicalError
from bical.labelers.reports import label_reports, warn_if_unfamiliar
from bical.labelers.rules import RulesLabeler, load_rules
from bical.labelers.settings import LabelerSettings
from bical.labelers.table import summarise


def preview(reports: pd.Series, old: LabelerSettings, new: LabelerSettings, most: int) -> str:
    """Count each finding's reports, and quote up to `most` that it would gain, and as many lost.

    The index of `reports` is what a person knows them by.
    """
    if {old.name, new.name} != {"rules"} or old.given:
        raise BicalError(
            "Findings can be added, dropped and renamed only where the labeler `rules` reads them "
            "from reports."
        )
    after = load_rules(new)
    # A new file is also the cure for one that has been lost.
    before = after if old.vocabulary and not old.vocabulary.exists() else load_rules(old)
    warn_if_unfamiliar(after, reports)
    was, now = label_reports(before, reports), label_reports(after, reports)
    earlier = {before.renamed.get(name, name): name for name in before.findings}
    counts, quotes, kept = summarise(now).assign(change=""), [], set()
    for name in after.findings:
        previous = name if name in was else earlier.get(after.renamed.get(name, name))
        kept.add(previous)
        has = now[name].isin([1, -1]).to_numpy()
        had = was[previous].isin([1, -1]).to_numpy() if previous else has & False
        gained, lost = reports[has & ~had], reports[had & ~has]
        notes = [] if previous == name else [f"was {previous}" if previous else "new"]
        notes += [f"{sign}{len(own):,}" for sign, own in (("+", gained), ("-", lost)) if len(own)]
        counts.loc[name, "change"] = ", ".join(notes)
        quotes += _quote(after, name, gained, most, "would match")
        quotes += _quote(before, previous or name, lost, most, "would no longer match")
    dropped = [name for name in before.findings if name not in kept]
    table = counts if counts["change"].any() else counts.drop(columns="change")
    lines = [f"Findings in {len(reports):,} reports:\n", table.to_string()]
    return "\n".join([*lines, *([f"\nDropped: {', '.join(dropped)}"] if dropped else []), *quotes])


def _quote(
    labeler: RulesLabeler, finding: str, reports: pd.Series, most: int, verb: str
) -> list[str]:
    lines = [
        f"  {name}: {sentence}"
        for name, text in reports.iloc[:most].items()
        for sentence in labeler.sentences_with(finding, text)[:1]
    ]
    rest = [f"  ... and {len(reports) - most:,} more (--show)"] if len(reports) > most else []
    return [f"\n{finding} {verb}:", *lines, *rest] if lines else []
