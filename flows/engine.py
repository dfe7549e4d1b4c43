"""A worker starts this for each flow run. It is Prefect's engine, and ends if the worker does."""

import logging
import os
import runpy
from uuid import UUID

from bical.compute.processes import end_with_parent
from flows.runtime.console import log_to_console
from tasks.form_wording import name_fields_in_log

if __name__ == "__main__":
    end_with_parent()
    log_to_console(bars=False)
    logging.getLogger("bical").addFilter(name_fields_in_log)
    # Paths in a form are relative to where the worker was started, not to a temporary folder.
    os.chdir(os.environ.get("BICAL_WORKING_FOLDER", "."))
    try:
        runpy.run_module("prefect.engine", run_name="__main__")
    finally:
        from flows.runtime.register import announce_if_paused

        announce_if_paused(UUID(os.environ["PREFECT__FLOW_RUN_ID"]))
