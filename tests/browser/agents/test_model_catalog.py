"""The model form: connection tests and API key handling."""

from playwright.sync_api import expect

from agents.models import Model
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import ErrorReply, call_tool
from tests.support.scenarios.models import API_KEY


def test_admin_tests_model_before_saving_and_api_key_is_never_displayed(tenant, mock_server, open_page):
    script = mock_server.create_script(ErrorReply(401, "Wrong key"), call_tool("calculator", expression="1"))
    name = make_unique_name("model")
    page = open_page(tenant.create_user(admin=True).create_login_url(), "/models/new/")
    for label, value in {"Name": name, "Model id": "m", "API key": API_KEY}.items():
        page.get_by_label(label, exact=True).fill(value)
    page.click("button:text-is('Save')")
    expect(page.locator("#check-result")).to_contain_text("needs its address")
    page.get_by_label("Address").fill(script.url)
    page.click("button:text-is('Test')")
    expect(page.locator("#check-result")).to_contain_text("401: Wrong key")
    page.click("button:text-is('Test')")
    expect(page.locator("#check-result")).to_contain_text("called the test tool")
    page.click("button:text-is('Save')")
    page.click(f".listing >> text={name}")
    page.get_by_label("Input price", exact=True).fill("1")
    page.get_by_label("Output price").fill("2")
    assert API_KEY not in page.content()
    page.click("button:text-is('Save')")
    expect(page.locator(f".listing li:has-text('{name}')")).to_contain_text("$1 in and $2 out")
    model = Model.objects.get(name=name)
    assert model.api_key == API_KEY
    assert API_KEY not in model.encrypted_key
    assert API_KEY not in tenant.admin.get("models/").text


def test_changing_base_url_requires_new_api_key_or_explicit_removal(tenant, mock_server, open_page):
    tenant.add_model(api_key=API_KEY)
    model = Model.objects.get(pk=tenant.model["id"])
    new_server = mock_server.create_script(call_tool("calculator", expression="1"))
    for button in ("Test", "Save"):
        page = open_page(tenant.create_user(admin=True).create_login_url(), f"/models/{model.pk}/")
        page.get_by_label("Address").fill(new_server.url)
        page.click(f"button:text-is('{button}')")
        expect(page.locator("#check-result")).to_contain_text("never sent to a new address")
    model.refresh_from_db()
    assert model.base_url == tenant.script.url
    assert model.api_key == API_KEY
    assert new_server.requests == []
    page.get_by_label("Remove the stored key").check()
    page.click("button:text-is('Save')")
    expect(page.locator(".notice")).to_contain_text("Saved")
    model.refresh_from_db()
    assert model.base_url == new_server.url
    assert model.api_key == ""
