"""Fixtures that all test levels share, and the order in which tests run."""

import os
import shutil
from pathlib import Path

import pytest
from django.db import connection
from hypothesis import settings
lazy from playwright.sync_api import expect, sync_playwright

from tests.support.mocks.http_server import MockServer
from tests.support.server import Server, skip_or_fail
from tests.support.waiting import wait_until
lazy from tests.support.clients import Tenant
lazy from tests.support.mocks.mail_and_oidc import MailAndOidcServers
lazy from tests.support.terminal import Shell

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
# The headless shell opens a page with a third of the CPU time.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
TESTS_DIRECTORY = Path(__file__).parent
LEVELS_SLOWEST_FIRST = ("system", "browser", "integration", "unit")


def pytest_xdist_auto_num_workers(config):
    """Use one worker per core, and one more for the time that tests with a server spend waiting."""
    only_unit_tests = all("tests/unit" in path for path in config.args)
    return min(os.process_cpu_count() + (0 if only_unit_tests else 1), 8)


def pytest_collection_modifyitems(items):
    items.sort(
        key=lambda item: (
            not item.get_closest_marker("slow"),
            LEVELS_SLOWEST_FIRST.index(item.path.relative_to(TESTS_DIRECTORY).parts[0]),
        )
    )


@pytest.fixture(scope="session", autouse=True)
def share_migrated_database(tmp_path_factory, worker_id):
    directory = tmp_path_factory.getbasetemp()
    Server.template = (directory if worker_id == "master" else directory.parent) / "template"


@pytest.fixture(scope="session")
def mock_server():
    with MockServer() as mock_server:
        yield mock_server
        mock_server.shutdown()


@pytest.fixture(scope="session")
def mail_and_oidc():
    with MailAndOidcServers().serve() as mail_and_oidc:
        yield mail_and_oidc


@pytest.fixture(scope="session")
def server(mock_server, mail_and_oidc, django_db_blocker):
    """One real server for the session. Tests also use its database, to create users and check invariants."""
    server = Server(os.environ["RUNSITE_DATA"], RUNSITE_FETCH_ALLOW=mock_server.address, **mail_and_oidc.environment)
    server.environment["RUNSITE_PUBLIC_URL"] = server.url
    with server, django_db_blocker.unblock():
        wait_until(lambda: server.get_health().get("workers"))
        yield server
        connection.close_pool()


@pytest.fixture
def tenant(server, mock_server):
    """A new project. Afterwards, blocked requests are released and the test's part of the server log is printed."""
    log_offset = len(server.output)
    yield Tenant(server, mock_server)
    for latch in mock_server.latches.values():
        latch.release()
    connection.close()
    print(server.output[log_offset:])


@pytest.fixture
def shell(tenant, tmp_path):
    """The CLI, signed in as the tenant's owner."""
    return Shell(tenant.owner, tmp_path)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        skip_or_fail(f"Browser tests need one of {', '.join(BROWSERS)} on PATH.")
    expect.set_options(timeout=int(os.environ.get("EXPECT_MS", 30_000)))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-gpu"]
        )


@pytest.fixture
def open_page(browser):
    """Return a function that opens a login URL in a new browser context.

    A script error or a Content Security Policy violation fails the test.
    """
    contexts = []
    problems = []

    def open_signed_in_page(login_url, path="/", **options):
        site_url = "/".join(login_url.split("/")[:3])
        options.setdefault("reduced_motion", "reduce")  # Rendering the spinner in software takes a quarter of a core.
        context = browser.new_context(base_url=site_url, permissions=["clipboard-read", "clipboard-write"], **options)
        contexts.append(context)
        page = context.new_page()

        def record_csp_violation(message):
            if "Content Security Policy" in message.text:
                problems.append(f"{page.url}: {message.text}")

        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", record_csp_violation)
        page.goto(login_url)
        if path != "/":
            page.goto(path)
        return page

    yield open_signed_in_page
    for context in contexts:
        context.close()
    assert not problems
