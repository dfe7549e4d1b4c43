"""The errors that users are meant to see."""


class BicalError(Exception):
    """Something the user can put right. The command line prints it and exits with status 2.

    `message` is one or two sentences naming the file, row or setting and the cure. It may reach
    Prefect's database, so it holds no report text, study or patient id, or image path. Those go in
    `details`, which is shown only on the user's terminal and in the run folder.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class StepError(Exception):
    """An unforeseen failure. Its own message stays in errors.log, as it can quote patient data."""
