"""One model for each provider."""

API_KEY = "sk-test-0123456789abcdefghijklmnop"
MODEL_IDS = {
    "openai-compatible": "qwen3",
    "openai": "gpt-6.2-sol",
    "anthropic": "claude-sonnet-5-6",
    "google": "gemini-3.8-flash",
}


def make_model_entry(provider, **fields):
    return {"provider": provider, "model_id": MODEL_IDS[provider], "api_key": API_KEY, **fields}
