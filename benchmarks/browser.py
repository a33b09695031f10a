"""A Chromium page that is signed in to the benchmark server."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from benchmarks.server import BenchmarkServer


@contextmanager
def open_browser(server: BenchmarkServer) -> Iterator[Page]:
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context()
        name, _, value = server.cookie.partition("=")
        context.add_cookies([{"name": name, "value": value, "url": server.url}])
        yield context.new_page()
