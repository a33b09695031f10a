"""Model price lookup and dollar formatting."""

from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.llm.client import Usage
from agents.llm.prices import get_model_rates
from agents.models import Model
from runsite.lib.formatting import format_usd

LISTED_MODELS = [("openai", "gpt-5.5"), ("anthropic", "claude-sonnet-4-5"), ("google", "gemini-2.5-flash")]


@given(st.sampled_from(LISTED_MODELS), *[st.integers(0, 150_000)] * 3, st.integers(1, 50_000))
def test_resolved_rates_match_price_list_and_stay_within_max_cost(
    listed_model, uncached_tokens, cached_tokens, cache_write_tokens, output_tokens
):
    usage = Usage(
        uncached_tokens + cached_tokens + cache_write_tokens + 1, output_tokens, cached_tokens, cache_write_tokens
    )
    counts = {"cache_read_tokens": cached_tokens, "cache_write_tokens": cache_write_tokens}
    list_price = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=usage.input, output_tokens=output_tokens, **counts),
        listed_model[1],
        provider_id=listed_model[0],
        genai_request_timestamp=datetime.now(UTC),
    )
    rates = get_model_rates(Model(provider=listed_model[0], model_id=listed_model[1]))
    assert rates.compute_cost(usage) == list_price.total_price <= rates.compute_max_cost(usage.input, output_tokens)


def test_self_hosted_model_is_not_priced_by_name():
    self_hosted_model = Model(provider="openai-compatible", base_url="http://localhost:1/v1", model_id="gpt-5")
    assert get_model_rates(self_hosted_model) is None
    assert get_model_rates(Model(provider="openai", model_id="no-such-model")) is None


@pytest.mark.parametrize(
    ("amount", "expected"),
    [("0", "$0.0000"), ("1234.56789", "$1,234.5679"), ("0.0003", "$0.0003"), ("0.0000123", "$0.000012")],
)
def test_small_amounts_are_never_rounded_to_zero(amount, expected):
    assert format_usd(Decimal(amount)) == expected
