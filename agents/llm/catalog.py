"""The server's models: looking them up by name, validating and saving them."""

import os
import re
from decimal import Decimal
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import Q

from agents.config.schema import AgentConfig
from agents.llm.providers import PROVIDERS
from agents.models import LocalModel, Model
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib.errors import InvalidRequestError

DEMO_MODEL_NAME = "demo"
LOCAL_MODEL_NAME = "local"
FUNCTION_PROVIDER = "function"
# For each provider: the environment variables for its API key, the one for its base URL, and an initial model id.
ENVIRONMENT_PROVIDERS = {
    "anthropic": (["ANTHROPIC_API_KEY"], "ANTHROPIC_BASE_URL", "claude-sonnet-5-6"),
    "openai": (["OPENAI_API_KEY"], "OPENAI_BASE_URL", "gpt-6.2-sol"),
    "google": (["GEMINI_API_KEY", "GOOGLE_API_KEY"], "GOOGLE_GEMINI_BASE_URL", "gemini-3.8-flash"),
}


def list_model_names() -> list[str]:
    return [*Model.objects.values_list("name", flat=True), DEMO_MODEL_NAME]


def get_default_model() -> Model | None:
    return Model.objects.order_by("-is_default", "id").first()


def lookup_model(name: str | None) -> Model | None:
    """Return the model that has or once had `name`, or the default model if `name` is empty."""
    if not name:
        return get_default_model()
    return Model.objects.filter(Q(name=name) | Q(former_names__contains=[name])).first()


def get_model(name: str | None) -> Model:
    """Like `lookup_model`, but include the demo model, and raise InvalidRequestError if there is none."""
    if name == DEMO_MODEL_NAME:
        return Model(
            name=DEMO_MODEL_NAME,
            provider=DEMO_MODEL_NAME,
            model_id="scripted",
            price_in=Decimal(0),
            price_out=Decimal(0),
        )
    model = lookup_model(name)
    if model:
        return model
    problem = f"This server has no model named {name}" if name else "This server has no model yet"
    raise InvalidRequestError(f"{problem}. A server admin can add one on the Models page.")


def get_agent_model(config: AgentConfig, name: str | None = None) -> Model:
    """Return the model `name`, or else the agent's own, which may be a function in its host."""
    if config.model_function and name in (None, "", config.model_function):
        return Model(name=config.model_function, provider=FUNCTION_PROVIDER, model_id=config.model_function)
    return get_model(name or config.model)


def validate_base_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise InvalidRequestError("The address must begin with http:// or https://, such as http://localhost:11434/v1.")
    if parts.username or parts.password or parts.query:
        raise InvalidRequestError("The address is kept in the record. Put credentials in the API key instead.")


def validate_api_key(key: str) -> None:
    if not re.fullmatch("[!-~]*", key):
        raise InvalidRequestError("An API key has no spaces, line breaks or accented letters. Copy it again.")


def validate_model(model: Model) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:-]{0,63}", model.name, re.ASCII) or model.name == DEMO_MODEL_NAME:
        raise InvalidRequestError("A model's name has up to 64 letters, digits and . : _ -, and cannot be `demo`.")
    if model.provider not in PROVIDERS or model.provider == DEMO_MODEL_NAME:
        raise InvalidRequestError(
            f"Choose a provider from {', '.join(name for name in PROVIDERS if name != DEMO_MODEL_NAME)}."
        )
    if model.provider == "openai-compatible" and not model.base_url:
        raise InvalidRequestError("An OpenAI-compatible server needs its address, such as http://localhost:11434/v1.")
    if model.base_url:
        validate_base_url(model.base_url)
    elif model.provider in ENVIRONMENT_PROVIDERS and not model.encrypted_key:
        raise InvalidRequestError(f"{model.provider} needs an API key.")
    validate_api_key(model.api_key)
    has_any_price = any(price is not None for price in (model.price_in, model.price_out, model.price_cached))
    if has_any_price and (model.price_in is None or model.price_out is None):
        raise InvalidRequestError("Give both the input and the output price, or no price at all.")


@transaction.atomic
def save_model(model: Model, *, user: User | None = None) -> Model:
    """Validate and save `model`. `user` is None for a change made at server start-up, which is not audited."""
    validate_model(model)
    if Model.objects.filter(name=model.name).exclude(pk=model.pk).exists():
        raise InvalidRequestError(f"A model named {model} already exists.")
    if model.is_default:
        Model.objects.exclude(pk=model.pk).update(is_default=False)
    stored = Model.objects.filter(pk=model.pk).values().first() if model.pk else None
    changed_fields = [
        name.removeprefix("encrypted_") for name, value in (stored or {}).items() if getattr(model, name) != value
    ]
    if stored and stored["name"] != model.name:
        model.former_names = [*stored["former_names"], stored["name"]]
    model.save()
    _remove_former_name(model)
    if user:
        action = "changed the model" if stored else "added the model"
        record_audit_entry(user, action, f"{model}: {', '.join(changed_fields)}".rstrip(": "))
    return model


def _remove_former_name(model: Model) -> None:
    """Make `model.name` resolve only to `model`."""
    for previous_holder in Model.objects.filter(former_names__contains=[model.name]):
        previous_holder.former_names.remove(model.name)
        previous_holder.save(update_fields=["former_names"])
    model.refresh_from_db(fields=["former_names"])


def adopt_environment_keys() -> list[Model]:
    """Give each provider whose key is in the environment a model of its name, or refresh that model's key."""
    adopted = []
    for provider, (key_names, url_name, model_id) in ENVIRONMENT_PROVIDERS.items():
        key = next(filter(None, (os.environ.get(name, "").strip() for name in key_names)), None)
        base_url = os.environ.get(url_name, "")
        # A second model with a renamed one's former name would take over its agents and parked runs.
        model = lookup_model(provider) or Model(name=provider, provider=provider, model_id=model_id, base_url=base_url)
        # An admin may have pointed this name at another server, which must not be sent this key.
        if key and (model.provider, model.base_url) == (provider, base_url):
            model.api_key = key
            adopted.append(save_model(model))
    return adopted


def request_local_model(source: str) -> None:
    initial_state = {
        "source": source,
        "state": LocalModel.State.REQUESTED,
        "done_bytes": 0,
        "total_bytes": 0,
        "error": "",
    }
    LocalModel.objects.update_or_create(pk=1, defaults=initial_state)


@transaction.atomic
def delete_model(model: Model, *, user: User) -> None:
    record_audit_entry(user, "removed the model", model)
    if model.name == LOCAL_MODEL_NAME:
        LocalModel.objects.all().delete()
    model.delete()
