"""Webhooks, signed as standardwebhooks.com describes. They can reach only the addresses that `fetch_url` can."""

import asyncio
import base64
import html
import secrets

import httpx2
import orjson
import standardwebhooks
from django.conf import settings
from django.utils import timezone

from runs.models import Delivery, Notification, Webhook
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib.data_directory import DataDirectory
from runsite.lib.errors import ConflictError, InvalidRequestError
from runsite.lib.outbound_http import UrlRejectedError, open_guarded_request, resolve_allowed_addresses
from runsite.lib.secrets import decrypt_secret, encrypt_secret

MAX_WEBHOOKS = 10
TIMEOUT_SECONDS = 15


def add_webhook(url: str, payload_format: str, kinds: list[str], *, user: User) -> str:
    """Return the new webhook's signing secret, which is shown only once. `kinds` has `Notification.Kind` values."""
    try:
        parsed_url = httpx2.URL(url)
        if parsed_url.scheme not in ("http", "https") or not parsed_url.host or len(url) > 2000:
            raise InvalidRequestError("A webhook's address begins with https:// or http://.")
        asyncio.run(resolve_allowed_addresses(parsed_url))
    except (httpx2.InvalidURL, UnicodeError, OverflowError, UrlRejectedError) as error:
        raise InvalidRequestError(f"That address cannot be used. {error}") from None
    if payload_format not in Webhook.Format.values or not kinds or not set(kinds) <= set(Notification.Kind.values):
        raise InvalidRequestError("Choose a format, and at least one kind of notification.")
    if any(
        decrypt_secret(other.encrypted_url) == url
        for other in user.webhooks.filter(format=payload_format)
        if {*other.kinds} & {*kinds}
    ):
        raise ConflictError(
            "You already have a webhook that sends these notifications to this address. Remove it to add it anew."
        )
    if user.webhooks.count() >= MAX_WEBHOOKS:
        raise InvalidRequestError(f"You have {MAX_WEBHOOKS} webhooks, which is the most.")
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    webhook = user.webhooks.create(
        host=parsed_url.host[:300],
        encrypted_url=encrypt_secret(url),
        encrypted_secret=encrypt_secret(secret),
        format=payload_format,
        kinds=kinds,
    )
    record_audit_entry(user, "added a webhook to", webhook)
    return secret


def build_notification_url(notification: Notification) -> str:
    site_url = settings.PUBLIC_URL or DataDirectory.from_environment().read_json("client.json").get("url", "")
    return site_url + notification.run.get_absolute_url()


def _build_body(webhook: Webhook, notification: Notification) -> bytes:
    if webhook.format == Webhook.Format.SLACK:  # Escaped, so that a goal cannot mention people or disguise a link.
        text = html.escape(f"{notification.text}\n{build_notification_url(notification)}", quote=False)
        return orjson.dumps({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})
    data = {
        "run": notification.run.ref,
        "status": notification.status,
        "text": notification.text,
        "url": build_notification_url(notification),
    }
    return orjson.dumps({"type": f"run.{notification.kind}", "timestamp": notification.at, "data": data})


def send_webhook(delivery: Delivery, webhook: Webhook) -> str:
    """Return the error, or an empty string. It never contains the URL, which is a secret."""
    body = _build_body(webhook, delivery.notification)
    message_id = f"notice_{delivery.notification_id}_{webhook.pk}"
    timestamp = timezone.now()
    signer = standardwebhooks.Webhook(decrypt_secret(webhook.encrypted_secret))
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(timestamp.timestamp())),
        "webhook-signature": signer.sign(message_id, timestamp, body.decode()),
    }
    url = httpx2.URL(decrypt_secret(webhook.encrypted_url))
    try:
        status = asyncio.run(asyncio.wait_for(_post_json(url, body, headers), TIMEOUT_SECONDS))
    except UrlRejectedError as error:
        return str(error)
    except (httpx2.HTTPError, TimeoutError) as error:
        return f"It did not answer ({type(error).__name__})."
    return "" if 200 <= status < 300 else f"It answered {status}."


async def _post_json(url: httpx2.URL, body: bytes, headers: dict[str, str]) -> int:
    async with open_guarded_request("POST", url, headers, body) as response:
        return response.status_code
