"""The ASGI application: static files, Django views and the pages' WebSocket."""

import os
from functools import cache
from typing import Any

import django
from asgiref.sync import sync_to_async
from channels.auth import AuthMiddlewareStack
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.contrib.staticfiles.finders import get_finders
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase
from django.urls import get_resolver, re_path
from servestatic import ServeStaticASGI

from runsite.lib import periodic, process_pool
from runsite.lib.markdown.renderer import render_html

# These import models, so they must not load before `django.setup()`.
lazy from runs.api.long_polling import LongPollingMiddleware
lazy from runs.consumers.page import PageConsumer

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "runsite.settings")
django.setup(set_prefix=False)


class SyncMiddlewareHandler(ASGIHandler):
    """Runs all middleware and the view in one thread. Django's handler switches threads twice per middleware."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await sync_to_async(self.get_response)(request)


# Static files are served outside Django's middleware, so that they need neither a session nor a thread.
http_application = ServeStaticASGI(
    LongPollingMiddleware(SyncMiddlewareHandler()), autorefresh=settings.DEBUG, allow_all_origins=False
)
for finder in get_finders():
    for storage in getattr(finder, "storages", {}).values():
        http_application.add_files(storage.location, prefix=settings.STATIC_URL)

router = ProtocolTypeRouter(
    {"http": http_application, "websocket": AuthMiddlewareStack(URLRouter([re_path("", PageConsumer.as_asgi())]))}
)


@cache
def start_web_process() -> None:
    """Start the process's background work, once. `runsite web` calls this before it listens."""
    get_resolver().check()  # Imports every view now, so that the first request does not wait for it.
    process_pool.submit(render_html, "")  # Starts a child now, so that the first reply does not wait for one.
    periodic.start_jobs(periodic.Process.WEB)


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    start_web_process()  # Under `manage.py runserver`, the first connection is the entry point.
    await router(scope, receive, send)
