"""First start without a model: the home page, the demo agent, API keys in the environment, and a local model."""

import hashlib
import json

from playwright.sync_api import expect

from agents.models import LocalModel
from runsite.lib.conda_packages import install_service_programs
from tests.support.clients import ApiClient
from tests.support.mocks.http_server import Reply
from tests.support.server import ROOT, Server


def test_home_page_offers_demo_and_local_model(tmp_path, mock_server, open_page):
    fake_server_path = tmp_path / "path" / "xllamacpp.py"
    fake_server_path.parent.mkdir()
    fake_server_path.write_text(FAKE_SERVER_CODE)
    content = b"GGUF" + bytes(2_000_000)
    files = [
        {"rfilename": name, "size": len(content)} for name in ("m-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "m-Q4_K_M.gguf")
    ]
    repository = LocalModel.DEFAULT_SOURCE
    mock_server.add_page(
        json.dumps({"id": repository, "siblings": files}).encode(), path=f"/hub/api/models/{repository}"
    )
    headers = {"ETag": hashlib.sha256(content).hexdigest(), "X_Repo_Commit": "0" * 40, "Content_Length": len(content)}
    mock_server.add_page(content, path=f"/hub/{repository}/resolve/main/m-Q4_K_M.gguf", **headers)
    loading_latch = mock_server.create_latch()
    cache = tmp_path / "cache"
    (cache / "runsite").mkdir(parents=True)
    (cache / "runsite" / install_service_programs().parent.name).symlink_to(install_service_programs().parent)
    environment = {
        "HF_ENDPOINT": f"{mock_server.url}/hub",
        "HF_HOME": str(tmp_path / "hub"),
        "XDG_CACHE_HOME": str(cache),
        "PYTHONPATH": f"{fake_server_path.parent}:{ROOT}",
        "LOADING_LATCH_URL": loading_latch.url,
    }

    with Server(tmp_path / "data", first_start=True, **environment) as server:
        page = open_page(server.login_url)
        expect(page.locator("#scroller")).to_contain_text("Its model is scripted")
        page.click("button:has-text('A table query')")
        expect(page.locator(".answer")).to_contain_text("Jan brought in the most: 11,600")
        expect(page.locator(".run-totals")).to_contain_text("scripted model")
        page.wait_for_function("() => document.querySelector('.answer img').naturalWidth > 0")

        page.goto("/")
        page.click("button:has-text('Stop, with an answer')")
        expect(page.locator(".card.completed").nth(1)).to_be_visible()
        page.click("button.stop")
        page.click("text=Stop gracefully")
        expect(page.locator(".answer")).to_contain_text("of 20, the 1,000 has grown")
        expect(page.locator(".run-totals .status")).to_have_text("Stopped")

        page.goto("/")
        page.click("button:has-text('A follow-up')")
        for text, reply in (("Now split that by region", "North"), ("Write a poem", "add a real model")):
            expect(page.locator("#send-button")).to_be_enabled()
            expect(page.locator("#mode-chat")).to_be_checked()
            page.fill("#text", text)
            page.press("#text", "Enter")
            expect(page.locator(".turn.chat .answer").last).to_contain_text(reply)

        api = ApiClient(server.url, server.token)
        assert "no model yet" in api.post("runs/", json={"agent": "general", "goal": "Go."}).json()["detail"]
        page.goto("/")
        expect(page.locator(".local")).to_contain_text(LocalModel.DEFAULT_SIZE)
        page.click("text=Install and serve")
        expect(page.locator(".local")).to_contain_text("Loading")
        loading_latch.release()
        expect(page.locator("select[name=agent]")).to_have_value("team/general")
        assert loading_latch.requests == [str(len(content))]
        assert [(model["name"], model["price_out"]) for model in api.get_all("models/")] == [("local", "0")]


FAKE_SERVER_CODE = """
import os, urllib.request
from unittest.mock import Mock as CommonParams

class Server:
    def __init__(self, params):
        urllib.request.urlopen(f"{os.environ['LOADING_LATCH_URL']}?{os.path.getsize(params.model.path)}")
"""


def test_api_key_in_environment_configures_general_agent(tmp_path, mock_server):
    script = mock_server.create_script(Reply("Hello.", usage=(1000, 0, 100)))
    with Server(
        tmp_path / "data", first_start=True, ANTHROPIC_API_KEY="key-from-env", ANTHROPIC_BASE_URL=script.url
    ) as server:
        run = ApiClient(server.url, server.token).start_run("general").wait_until_ended()
    assert run.answer == "Hello."
    assert run.model == "anthropic"
    assert run.unpriced_calls == 0
    assert float(run.cost_usd) > 0
    assert "key-from-env" in str(script.headers[0])
