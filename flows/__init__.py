"""Ways in: Prefect flows, and the command line that starts them."""

import tasks  # noqa: F401 (turns telemetry off before Prefect is imported)
