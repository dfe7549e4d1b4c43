import pytest
from prefect import get_client

from deployments import DEPLOYMENTS
from flows.runtime.register import register


@pytest.fixture(scope="module")
def api(prefect):
    register()
    with get_client(sync_client=True) as client:
        yield lambda method, path, body=None: client.request(method, path, json=body)


def test_every_form_field_is_described_and_has_a_default(api):
    deployments = api("POST", "/deployments/filter", {}).json()
    assert len(deployments) == len(DEPLOYMENTS)
    for deployment in deployments:
        for name, field in deployment["parameter_openapi_schema"]["properties"].items():
            assert field["description"] and "default" in field, name


def test_forms_start_from_composed_and_offer_only_strategies_that_their_preset_has(api):
    def fields(name):
        deployment = api("GET", f"/deployments/name/{name}").json()
        return deployment["parameter_openapi_schema"]["properties"]

    custom, paper = fields("experiment/custom"), fields("experiment/paper-iu-xray")
    assert {one["preset"]["default"] for one in (custom, fields("campaign/campaign"))} == {
        "composed"
    }
    usual, papers = (set(one["strategies"]["items"]["enum"]) for one in (custom, paper))
    assert papers - usual == {"bical-naive", "bical-dinov2", "bical-chess"} and "bical" in usual


@pytest.mark.parametrize("slug", [None, "nightly"])
def test_registering_again_keeps_what_was_edited(api, slug):
    path = f"/deployments/{api('GET', '/deployments/name/report/report').json()['id']}"
    edits = {
        "work_pool_name": "bical-gpu",
        "tags": ["ours"],
        "description": "Our own words.",
        "parameters": {"out": "ours.html"},
        "paused": True,
    }
    api("PATCH", path, edits | {"concurrency_limit": 2})
    schedule = {"schedule": {"cron": "0 3 * * *"}, "slug": slug}
    (added,) = api("POST", f"{path}/schedules", [schedule]).json()
    register()
    after = api("GET", path).json()
    api("DELETE", f"{path}/schedules/{added['id']}")
    assert {name: after[name] for name in edits} == edits
    assert after["global_concurrency_limit"]["limit"] == 2
    assert [(one["id"], one["active"]) for one in after["schedules"]] == [(added["id"], True)]


def test_a_deployment_of_an_earlier_revision_takes_the_new_pool_and_form(api):
    before = api("GET", "/deployments/name/campaign/campaign").json()
    path = f"/deployments/{before['id']}"
    schema = {"type": "object", "properties": {"folder": {"type": "string"}}}
    old = {"version": "7f3a", "work_pool_name": "bical-cpu", "parameter_openapi_schema": schema}
    api("PATCH", path, old | {"parameters": {"folder": "ours"}})
    register()
    after = api("GET", path).json()
    assert (after["work_pool_name"], after["parameters"]) == ("bical-control", {"folder": "ours"})
    for name in ("properties", "definitions"):
        assert after["parameter_openapi_schema"][name] == before["parameter_openapi_schema"][name]
