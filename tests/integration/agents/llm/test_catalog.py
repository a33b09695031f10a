"""Adding, renaming and validating models."""

import pytest
from django.db import transaction

from agents.llm import catalog
from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval, make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.models import API_KEY


def test_changing_base_url_clears_api_key(tenant, mock_server):
    tenant.create_agent(model={"api_key": API_KEY})
    path = f"models/{tenant.model['id']}/"
    assert tenant.admin.request_json(path, "PATCH", price_in=3)["has_api_key"]
    assert not tenant.admin.request_json(path, "PATCH", base_url=mock_server.url)["has_api_key"]


def test_parked_run_and_delegate_complete_after_models_are_renamed(tenant):
    delegate = tenant.create_agent(Reply("Helped."))
    delegate_model = tenant.model
    replies = call_tool("echo", text="a"), call_tool("delegate", agent=delegate, task="Help."), Reply("Done.")
    run = tenant.start_run(*replies, tools=TOOLS_WITH_APPROVAL, delegates=[delegate]).wait_until_parked()
    for model in (tenant.model, tenant.model, delegate_model):
        tenant.admin.request_json(f"models/{model['id']}/", "PATCH", name=make_unique_name("renamed"))
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().status == "completed"
    assert run.answer == "Done."
    assert "Helped." in tenant.script.get_tool_results()[-1]


def test_restart_updates_renamed_environment_model_without_duplicating_it(tenant, monkeypatch):
    monkeypatch.setattr(
        catalog, "ENVIRONMENT_PROVIDERS", {"google": (["TEST_KEY"], "TEST_ADDRESS", "gemini-3.8-flash")}
    )
    monkeypatch.setenv("TEST_KEY", "first-key")
    with transaction.atomic():
        (model,) = catalog.adopt_environment_keys()
        model.name = make_unique_name("renamed")
        catalog.save_model(model)
        monkeypatch.setenv("TEST_KEY", "second-key")
        catalog.adopt_environment_keys()
        resolved_model = catalog.get_model("google")
        transaction.set_rollback(True)
    assert resolved_model.name == model.name
    assert resolved_model.api_key == "second-key"


def test_model_that_takes_former_name_is_used_by_agents_of_that_name(tenant):
    agent = tenant.create_agent(Reply("Old."))
    old_model = tenant.model
    old_path = f"models/{old_model['id']}/"
    renamed_model = tenant.admin.request_json(old_path, "PATCH", name=make_unique_name("renamed"))
    assert renamed_model["former_names"] == [old_model["name"]]
    tenant.add_model(Reply("New."))
    tenant.admin.request_json(f"models/{tenant.model['id']}/", "PATCH", name=old_model["name"])
    assert tenant.owner.start_run(agent).wait_until_ended().answer == "New."
    assert tenant.admin.request_json(old_path)["former_names"] == []


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"provider": "opnai"}, "Choose a provider"),
        ({"provider": "demo"}, "Choose a provider"),
        ({"base_url": "localhost:11434"}, "http://"),
        ({"base_url": "http://me:pw@localhost/v1"}, "API key instead"),
        ({"provider": "anthropic", "base_url": ""}, "needs an API key"),
        ({"price_in": 1}, "both"),
        ({"price_in": -1, "price_out": 1}, "price_in"),
        ({"api_key": "two words"}, "no spaces"),
        ({"price_input": 1}, "Did you mean `price_in`"),
        ({"name": "demo"}, "cannot be `demo`"),
    ],
)
def test_invalid_model_is_rejected_with_reason(tenant, mock_server, overrides, expected_error):
    body = {
        "name": make_unique_name("m"),
        "provider": "openai-compatible",
        "base_url": mock_server.url,
        "model_id": "m",
        **overrides,
    }
    response = tenant.admin.post("models/", json=body)
    assert response.status_code == 400, response.text
    assert expected_error in response.json()["detail"], response.text
