"""The number of queries for a page or list does not depend on its row count."""

from django.contrib import admin
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from runs.search import indexer
from runsite.accounts import credentials
from runsite.accounts.models import Role
from tests.support.mocks.http_server import loop_on_calculator
from tests.support.pages import expand_braces
from tests.support.scenarios.route_fixtures import create_route_fixtures

PATHS = """
    /{{runs,chats,agents,inbox,status,memories,tokens,notices,projects,wallets,usage,usage/runs}}/ /search/?q=done
    /projects/{project}/{{,audit/}} /runs/{run}/{{,overview/,timeline/,logs/,cards/,steps/}}
    /api/v1/{{runs,agents,inbox,status,memories,projects,wallets}}/ /api/v1/search/?q=done
    /api/v1/runs/{run}/{{,steps/,events/,stages/,artifacts/}} /api/v1/conversations/{chat}/messages/
"""


def count_queries(client, paths):
    query_counts = []
    for path in paths:
        assert client.get(path).status_code == 200, path  # Warm the caches.
        with CaptureQueriesContext(connection) as queries:
            client.get(path)
        query_counts.append(len(queries))
    return query_counts


def test_query_count_does_not_grow_with_rows(tenant, monkeypatch):
    owner = Client(SERVER_NAME="127.0.0.1")
    server_admin = Client(SERVER_NAME="127.0.0.1")
    owner.defaults["HTTP_AUTHORIZATION"] = f"Bearer {credentials.create_token(tenant.owner.user, 'counting')}"
    tenant.project.memberships.update(role=Role.ADMIN)
    owner.force_login(tenant.owner.user)
    server_admin.force_login(tenant.create_user(admin=True).user)
    admin_paths = [f"/admin/{model._meta.app_label}/{model._meta.model_name}/" for model in admin.site._registry]

    def measure_query_counts(step_count):
        create_route_fixtures(tenant)
        run = tenant.run_agent(loop_on_calculator, limits={"steps": step_count})
        for _ in range(step_count // 3):
            tenant.owner.send_message(run.conversation, "And?").stop().wait_until_ended()
        indexer.update_index(60)
        lines = PATHS.format(project=tenant.project, run=run.ref, chat=run.conversation)
        paths = [path for line in lines.split() for path in expand_braces(line)]
        with monkeypatch.context() as patch:
            patch.setattr(indexer, "_index_next_batch", lambda run: False)  # Runs of other tests may be active.
            return [*paths, *admin_paths], count_queries(owner, paths) + count_queries(server_admin, admin_paths)

    paths, small_counts = measure_query_counts(3)
    _, large_counts = measure_query_counts(12)
    increased_counts = {
        path: (small, large)
        for path, small, large in zip(paths, small_counts, large_counts, strict=True)
        if large > small
    }
    assert increased_counts == {}
