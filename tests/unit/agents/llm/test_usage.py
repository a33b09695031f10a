"""Prices, the bound on a disconnected request's output, and truncation that shows in reported usage."""

from datetime import UTC, datetime
from decimal import Decimal
from unittest.mock import Mock

import pytest

from agents.llm.client import ModelRequestOptions, Usage
from agents.llm.messages import ModelReply, TextMessage, TextPart
from agents.llm.prices import get_model_rates
from agents.llm.progress import RequestProgress
from agents.llm.truncation import TruncationDetector
from agents.models import Model
from agents.runtime.transcript import Transcript
from runs.worker.steps.model_requests import ModelConnection, ModelRequester

REQUEST_OPTIONS = ModelRequestOptions(1000)
CACHE_WRITE_USAGE = Usage(10**6, 0, cache_write=10**6)


@pytest.mark.parametrize(
    ("provider", "base_url", "model_id", "multiplier"),
    [
        ("openai", "", "gpt-6.2-sol", "1.25"),
        ("anthropic", "", "an-unlisted-model", "1.25"),
        ("openai-compatible", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5", "1.25"),
        ("openai-compatible", "http://gateway.test/v1", "claude", "1.25"),
        ("openai-compatible", "https://api.moonshot.ai/v1", "kimi-k3", "1"),
    ],
)
def test_custom_prices_apply_provider_cache_write_multiplier(provider, base_url, model_id, multiplier):
    prices = {"price_in": Decimal(2), "price_out": Decimal(8)}
    rates = get_model_rates(Model(provider=provider, base_url=base_url, model_id=model_id, **prices))
    assert rates.compute_cost(CACHE_WRITE_USAGE) == 2 * Decimal(multiplier)
    assert rates.compute_max_cost(CACHE_WRITE_USAGE.input, 0) == 2 * Decimal(multiplier)


def test_rates_depend_on_time_of_day():
    rates = get_model_rates(
        Model(provider="openai-compatible", base_url="https://api.deepseek.com", model_id="deepseek-flash")
    )
    off_peak = datetime(2027, 1, 5, 0, 50, tzinfo=UTC)
    peak = datetime(2027, 1, 5, 1, 10, tzinfo=UTC)
    usage = Usage(1000, 1000)
    assert rates.resolve_at(peak).compute_cost(usage) == 2 * rates.resolve_at(off_peak).compute_cost(usage)
    assert rates.resolve_between(off_peak, peak) == {rates.resolve_at(off_peak), rates.resolve_at(peak)}


def test_reservation_uses_highest_rate_that_request_can_reach(monkeypatch):
    model = Model(provider="openai-compatible", base_url="https://api.deepseek.com", model_id="deepseek-flash")
    requester = ModelRequester(
        ModelConnection(model, Mock(), get_model_rates(model)), Mock(), Mock(), note_stage_ids=()
    )
    transcript = Transcript([], TextMessage("user", "Go."))
    reservations = []
    for hour, minute in [(0, 0), (0, 50), (2, 0), (4, 30)]:  # The price is double from 01:00 to 04:00.
        now = datetime(2027, 1, 5, hour, minute, tzinfo=UTC)
        monkeypatch.setattr("runs.worker.steps.model_requests.datetime", Mock(**{"now.return_value": now}))
        reservations.append(requester.estimate_synthesis_cost(transcript, REQUEST_OPTIONS))
    assert [amount / reservations[0] for amount in reservations] == [1, 2, 2, 1]


def test_output_bound_counts_received_bytes_and_hidden_reasoning(monkeypatch):
    progress = RequestProgress(last_text_at=0)
    for seconds, text in [(2, "né"), (2.05, "x" * 97), (3.05, "")]:
        monkeypatch.setattr("agents.llm.progress.time", Mock(**{"monotonic.return_value": seconds}))
        if text:
            progress.record_text(text)
    assert progress.estimate_max_output_tokens(tokens_per_second=100) == 100 + (2 + 1 + 0.5) * 100


@pytest.mark.parametrize(
    ("text", "input_tokens", "expected"),
    [
        ("one word " * 5000, 4096, True),
        ("one word " * 5000, 10_000, False),
        ("上海的天气" * 5000, 4096, True),
        ("上海的天气" * 5000, 12_000, False),
        ("-" * 50_000 + " " * 50_000, 2000, False),
    ],
    ids=["words truncated", "words complete", "Chinese truncated", "Chinese complete", "padding complete"],
)
def test_first_request_is_truncated_if_word_count_exceeds_reported_tokens(text, input_tokens, expected):
    assert TruncationDetector().is_truncated(REQUEST_OPTIONS, [TextMessage("user", text)], input_tokens) == expected


@pytest.mark.parametrize(
    ("reasoning", "input_tokens", "expected"),
    [([], 4050, True), ([], 4400, False), ([TextPart("thinking", "Hm.")], 3000, False)],
)
def test_later_request_is_truncated_if_token_count_does_not_grow(reasoning, input_tokens, expected):
    detector = TruncationDetector()
    messages = [TextMessage("user", "Go."), ModelReply([*reasoning, TextPart("text", "Yes.")])]
    detector.is_truncated(REQUEST_OPTIONS, messages, 4000)
    messages.append(TextMessage("user", "word " * 300))
    assert detector.is_truncated(REQUEST_OPTIONS, messages, input_tokens) == expected
