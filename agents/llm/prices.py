"""The prices of models. A listing is looked up once for a run, because the price library is slow per call."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import ROUND_UP, Decimal
from functools import lru_cache
from typing import Any

from django.db.models import Q

from agents.llm.client import Usage
from agents.models import Model, Revision
from runsite.accounts.models import Wallet

MILLION = Decimal(10**6)
USD_PRECISION = Decimal("1e-10")
DEFAULT_CACHE_WRITE_MULTIPLIER = Decimal("1.25")  # What Anthropic, OpenAI and Alibaba charge.


@dataclass(frozen=True)
class Tier:
    """Dollars per million tokens, for a request with more than `above` input tokens."""

    above: int
    input: Decimal
    cached: Decimal
    cache_write: Decimal
    output: Decimal


@dataclass(frozen=True)
class Rates:
    """The field names, and those of `Tier`, are keys in the stored input of a model step."""

    tiers: tuple[Tier, ...]
    per_request: Decimal = Decimal(0)
    # Set only if the prices depend on the date or time. orjson does not record a field with a leading underscore.
    _listing: Any = field(default=None, compare=False, repr=False)

    def resolve_at(self, moment: datetime) -> Rates:
        """Return the rates in effect at `moment`."""
        if self._listing is None:
            return self
        return _resolve_listing(self._listing, moment) or self

    def resolve_between(self, start: datetime, end: datetime) -> set[Rates]:
        """Return the rates at both ends of an interval that is shorter than any pricing period."""
        return {self.resolve_at(start), self.resolve_at(end)}

    def compute_cost(self, usage: Usage) -> Decimal:
        tier = [tier for tier in self.tiers if usage.input > tier.above][-1]
        uncached_tokens = usage.input - usage.cached - usage.cache_write
        input_cost = uncached_tokens * tier.input + usage.cached * tier.cached + usage.cache_write * tier.cache_write
        return self._to_usd(input_cost + usage.output * tier.output)

    def compute_max_cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        return self._to_usd(
            max(
                input_tokens * max(tier.input, tier.cached, tier.cache_write) + output_tokens * tier.output
                for tier in self.tiers
                if input_tokens > tier.above
            )
        )

    def _to_usd(self, microdollars: Decimal) -> Decimal:
        return (microdollars / MILLION + self.per_request).quantize(USD_PRECISION, ROUND_UP)


def get_model_rates(model: Model) -> Rates | None:
    """Return the model's own prices, or else its provider's listed ones. None means unknown, and not free."""
    listed_rates = _find_listed_rates(model.provider, model.base_url, model.model_id)
    if model.price_in is None or model.price_out is None:
        return listed_rates
    cached_price = model.price_in if model.price_cached is None else model.price_cached
    cache_write_price = model.price_in * _get_cache_write_multiplier(model, listed_rates)
    return Rates((Tier(0, model.price_in, cached_price, cache_write_price, model.price_out),))


def find_unenforceable_limit(model: Model, revision: Revision, wallets: Iterable[Wallet]) -> str | None:
    """Return the label of a wallet or agent whose dollar limit cannot be enforced because `model` has no price.

    The default budget of the run's mode does not count, because nobody configured it.
    """
    if get_model_rates(model) is not None:
        return None
    for wallet in wallets:
        if wallet.limit_usd is not None:
            return str(wallet)
    return None if revision.config.limits.usd is None else f"agent {revision.agent}"


def _get_cache_write_multiplier(model: Model, listed_rates: Rates | None) -> Decimal:
    """Return the price list's ratio of a cache write to uncached input, or the usual ratio for an unlisted model."""
    if listed_rates and listed_rates.tiers[0].input:
        return max(listed_rates.tiers[0].cache_write / listed_rates.tiers[0].input, Decimal(1))
    return Decimal(1) if model.provider == "google" else DEFAULT_CACHE_WRITE_MULTIPLIER


def _find_listed_rates(provider_name: str, base_url: str, model_id: str) -> Rates | None:
    listing = _find_listing(provider_name, base_url, model_id)
    return _resolve_listing(listing, datetime.now(UTC)) if listing else None


@lru_cache(maxsize=256)
def _find_listing(provider_name: str, base_url: str, model_id: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    if provider_name == "function":
        return None
    # A compatible server is identified by its URL alone: a model's name says nothing about who hosts it.
    is_identified_by_url = provider_name == "openai-compatible"
    try:
        provider = get_snapshot().find_provider(
            None, None if is_identified_by_url else provider_name, base_url if is_identified_by_url else None
        )
        return get_snapshot().find_provider_model(model_id, provider, provider.id, None)[1]
    except LookupError:
        return None


def _resolve_listing(listing: Any, moment: datetime) -> Rates | None:
    price = listing.get_prices(moment)
    if price.input_mtok is None or price.output_mtok is None:
        return None
    cache_columns = [
        price.input_mtok if column is None else column for column in (price.cache_read_mtok, price.cache_write_mtok)
    ]
    columns = [price.input_mtok, *cache_columns, price.output_mtok]
    starts = sorted({0, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))})
    tiers = tuple(Tier(start, *(_get_tier_price(column, start) for column in columns)) for start in starts)
    per_request = _get_tier_price(price.requests_kcount or Decimal(0), 0) / 1000
    return Rates(tiers, per_request, listing if isinstance(listing.prices, list) else None)


def _get_tier_price(price: Any, start: int) -> Decimal:
    if isinstance(price, Decimal):
        return price
    return [price.base, *(tier.price for tier in price.tiers if tier.start <= start)][-1]


def find_rates_by_name(name: str) -> Rates | None:
    """Price a request made outside Runsite: by the server's model of that name or id, or else by the price list."""
    from genai_prices.data_snapshot import get_snapshot

    model = Model.objects.filter(Q(name=name) | Q(former_names__contains=[name]) | Q(model_id=name)).first()
    if model:
        return get_model_rates(model)
    try:
        return _find_listed_rates(get_snapshot().find_provider(name, None, None).id, "", name)
    except LookupError:
        return None
