"""The library's messages name command-line flags. In Prefect's UI they must name form fields."""

import logging
import re

_FIELDS = (
    *("batch", "budget", "config", "encoding", "labeler", "labels", "out", "overwrite", "pacs"),
    *("replace", "rounds", "seeds", "skip", "text-column", "trials"),
    *("ae-title", "move-port", "since"),
)
_IN_FORMS = {f"--{flag}": f"`{flag.replace('-', '_')}`" for flag in _FIELDS} | {
    "--set": "the setting",
    "--blank": "the setting `blank`",
    "--positive": "the setting `positive`",
    "--strategy": "strategy",
    "--min-age": "`bical campaign init --min-age`",
    "--test": "`bical campaign init --test`",
}
# A command that is quoted whole keeps its flags.
_COMMAND_OR_FLAG = re.compile(r"`[^`]*`|(?<![^\s(])--[a-z][a-z-]*")


def name_fields(message: str) -> str:
    return _COMMAND_OR_FLAG.sub(lambda found: _IN_FORMS.get(found[0], found[0]), message)


def name_fields_in_log(record: logging.LogRecord) -> bool:
    """A logging filter."""
    record.msg, record.args = name_fields(record.getMessage()), ()
    return True
