"""The page's websocket. The page sends its subscriptions with their cursors once, and then only receives HTML."""

import asyncio
import hashlib
import json
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from autobahn.exception import Disconnected
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from runs.consumers import authorization
from runs.events.subscriber import page_subscriber
from runsite.accounts.models import User

# Takes the user, a key and a cursor. It checks the user's permission, and then yields HTML until it is cancelled.
type SubscriptionHandler = Callable[[User, str, str], AsyncIterator[str]]

SUBSCRIPTION_HANDLERS: dict[str, SubscriptionHandler] = {}  # By the name in a marker.
MAX_SUBSCRIPTIONS = 8
# Not an enum, because Autobahn accepts only a plain `int` as a close code.
CLOSE_ACCESS_CHANGED = 4401
CLOSE_FORBIDDEN = 4403
CLOSE_NOT_FOUND = 4404
CLOSE_SERVER_ERROR = 4500

logger = logging.getLogger(__name__)


def render_marker(name: str, key: object, cursor: object) -> SafeString:
    """Render the element that declares a subscription. The page sends its markers whenever its socket opens."""
    html = '<i id="follow-{0}" data-follow="{0}" data-key="{1}" data-cursor="{2}" hidden></i>'
    return format_html(html, name, key, cursor)


def append_digest_marker(name: str, html: str) -> SafeString:
    """Mark a fragment that is replaced as a whole. Its cursor is a digest, which tells whether it has changed."""
    return mark_safe(html + render_marker(name, "", hashlib.sha256(html.encode()).hexdigest()[:16]))


class PageConsumer(AsyncWebsocketConsumer):
    channel_layer_alias = None  # `page_subscriber` holds the process's only channel.

    async def connect(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []
        user = self.scope["user"]
        if self._is_same_origin() and self.scope["path"] == "/ws/" and user.is_authenticated:
            self._session = authorization.SessionIdentity(self.scope["session"].session_key, user.pk, user.password)
            self._roles = await authorization.fetch_roles(self._session)
            if self._roles:
                await self.accept()
                return
        await self.close(CLOSE_FORBIDDEN)

    def _is_same_origin(self) -> bool:
        """Browsers send cookies from any site, so the origin must match exactly, including its scheme and port."""
        headers = dict(self.scope["headers"])
        allowed_origins = []
        if settings.PUBLIC_URL:
            allowed_origins.append(settings.PUBLIC_URL.encode())
        if not settings.PUBLIC_URL.startswith("https:"):
            allowed_origins.append(b"http://" + headers.get(b"host", b""))
        return headers.get(b"origin") in allowed_origins

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if self._tasks:
            return
        try:
            subscriptions = [
                (SUBSCRIPTION_HANDLERS[marker["follow"]], str(marker["key"]), str(marker["cursor"]))
                for marker in json.loads(text_data or "")
            ]
        except ValueError, KeyError, TypeError, RecursionError:
            await self.close(CLOSE_FORBIDDEN)
            return
        coroutines = [
            self._send_updates(handler(self.scope["user"], key, cursor))
            for handler, key, cursor in subscriptions[:MAX_SUBSCRIPTIONS]
        ]
        coroutines.append(self._monitor_roles())
        self._tasks = [asyncio.create_task(self._close_on_error(coroutine)) for coroutine in coroutines]

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()

    async def _send_updates(self, updates: AsyncIterator[str]) -> None:
        async for html in updates:
            if html:
                await self.send(f'<div hx-swap-oob="merge:body">{html}</div>')

    async def _close_on_error(self, coroutine: Coroutine[Any, Any, None]) -> None:
        try:
            await coroutine
        except Disconnected:  # The page closed its socket while an update was being rendered.
            pass
        except authorization.RolesChangedError:
            await self.close(CLOSE_ACCESS_CHANGED)
        except Http404:
            await self.close(CLOSE_NOT_FOUND)
        except PermissionDenied, ValidationError, ValueError:
            await self.close(CLOSE_FORBIDDEN)
        except Exception:
            logger.exception("A page's live updates failed")
            await self.close(CLOSE_SERVER_ERROR)

    async def _monitor_roles(self) -> None:
        """Close the socket after a sign-out or a change of role. These are read again at each poll interval."""
        with page_subscriber.subscribe("access") as subscription, authorization.track_session(self._session):
            subscription.take_topics()
            roles = await authorization.fetch_roles(self._session)
            while roles == self._roles:
                await subscription.wait_for_topics()
                roles_by_session = await page_subscriber.call_once(subscription, authorization.fetch_tracked_roles)
                roles = roles_by_session[self._session]
        await self.close(CLOSE_ACCESS_CHANGED if roles else CLOSE_FORBIDDEN)
