from datetime import date, timedelta
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bical.pacs.search import Search
from tests.pacs.world import dataset

FIRST, LAST = date(2024, 1, 1), date(2024, 1, 9)


class SilentServer:
    """It cuts its answers short without a word, and a study with no time is in no time range."""

    def __init__(self, studies, limit, ignored=()):
        self.studies, self.limit, self.ignored, self.asked = studies, limit, ignored, 0

    def find(self, level, query):
        def matches(key, value, wanted):
            if key in ("StudyDate", "StudyTime") and "-" in wanted:
                start, end = wanted.split("-")
                return value and start <= value <= (end or "9")
            return fnmatchcase(value, wanted)

        self.asked += 1
        keys = {key: wanted for key, wanted in query.items() if wanted and key not in self.ignored}
        rows = [s for s in self.studies if all(matches(k, s[k], w) for k, w in keys.items())]
        return [dataset(**row) for row in rows[: self.limit]], False


def study(number, day=0, time="", patient=None, accession=None):
    return {
        "StudyInstanceUID": f"2.25.{number}",
        "StudyDate": f"{FIRST + timedelta(day):%Y%m%d}",
        "StudyTime": time,
        "PatientID": str(number) if patient is None else patient,
        "AccessionNumber": f"A{number}" if accession is None else accession,
    }


def search(studies, limit, ignored=()):
    found = Search(SilentServer(studies, limit, ignored))
    found.by_date(FIRST, LAST)
    return found


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 0, 4, 8]),
            st.sampled_from(["", "0830", "083000", "083000.5", "000000", "12", "235959"]),
        ),
        min_size=10,
        max_size=60,
    ),
    st.integers(5, 12),
)
def test_every_study_is_found_whatever_its_time(moments, limit):
    found = search([study(number, *moment) for number, moment in enumerate(moments)], limit)
    assert len(found.studies) == len(moments) and not found.doubtful


def test_a_study_with_no_time_is_found_behind_the_limit():
    studies = [*(study(n, time=f"10{n:02}00") for n in range(25)), study(25)]
    assert len(search(studies, 25).studies) == 26


def test_accession_numbers_divide_the_studies_of_one_patient_at_one_time():
    found = search([study(n, time="000000", patient="ANON") for n in range(40)], 25)
    assert len(found.studies) == 40 and not found.doubtful


@pytest.mark.parametrize(
    ("tags", "ignored"),
    [({"patient": "ANON", "accession": ""}, ()), ({}, ("PatientID", "AccessionNumber"))],
)
def test_a_day_that_cannot_be_divided_is_named(tags, ignored):
    found = search([study(n, 3, **tags) for n in range(30)], 25, ignored)
    assert found.doubtful == ["2024-01-04"] and found.pacs.asked < 100


def test_a_server_with_no_limit_is_asked_three_times():
    found = search([study(n, n % 9) for n in range(90)], None)
    assert len(found.studies) == 90 and found.pacs.asked == 3
