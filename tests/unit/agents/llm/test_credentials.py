"""Model requests use only the model's own API key."""

from agents.llm.probe import probe_model
from agents.models import Model
from tests.support.mocks.http_server import Reply
from tests.support.scenarios.providers import API_KEY


def test_model_without_key_does_not_use_environment_key(mock_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    script = mock_server.create_script(Reply("Hello."))
    model = Model(provider="openai-compatible", base_url=script.url, model_id="m")
    assert probe_model(model).ok
    assert API_KEY not in str(script.headers)
