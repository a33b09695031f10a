"""Requests every route as every kind of user. A route that is missing from `EXPECTED` fails the test."""

import json
import re

import httpx2
import pytest
from django.urls import get_resolver, resolve
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from runs.consumers.page import SUBSCRIPTION_HANDLERS
from runsite.accounts.models import Role
from tests.support.clients import ApiClient
from tests.support.mocks.http_server import Reply
from tests.support.pages import expand_braces
from tests.support.scenarios.route_fixtures import create_route_fixtures

USER_KINDS = ("anonymous", "non-member", "viewer", "member", "owner", "project admin", "server admin")
# One character for each of USER_KINDS: y is allowed, i is redirected to sign in (or 401), f is 403 and h is 404.
# Each line is a method and its paths. `!` marks a destructive request, which stops at the first allowed user.
PUBLIC = "yyyyyyy"
SIGNED_IN = "iyyyyyy"
VIEWERS = "ihyyyyy"
MEMBERS = "ihfyyyy"
FULL_STEPS = "ihffyyy"
ADMINS = "ihfffyy"
SERVER = "ifffffy"
PRIVATE = "ihhhyhy"
PRIVATE_WRITE = "ihhhyhf"
OWN = "ihhhyhh"
EXPECTED = {
    PUBLIC: """
        GET /healthz /favicon.ico /login/ {invitation} /api/v1/schema/
        GET /accounts/{{login,inactive,signup,confirm-email,login/code/confirm}}/ /accounts/confirm-email/a/
        GET /accounts/password/reset/{{,done/,key/done/,key/a-b/}} /accounts/2fa/authenticate/
        GET /accounts/3rdparty/{{login/cancelled,signup}}/ /accounts/oidc/sso/login/
        POST /accounts/oidc/sso/logout/backchannel/
    """,
    SIGNED_IN: """
        GET / /{{chats,runs,agents,status,inbox,memories,tokens,notices,projects,wallets,docs,accounts}}/
        GET /search/?q=done /usage/{{,csv/,runs/}} /agents/new-study/ /api/v1/docs/
        GET /accounts/social/{{login/cancelled,signup,login/error,connections}}/
        GET /accounts/{{logout,email,password/change,password/set,3rdparty,reauthenticate/code/confirm}}/
        GET /accounts/2fa/{{,totp/activate/,recovery-codes/generate/}}
        POST /tokens/ /notices/ /notices/webhooks/
        GET /api/v1/{{runs,status,inbox,agents,memories,projects,me,wallets,search}}/
    """,
    VIEWERS: """
        GET /runs/{run}/{{,overview/,timeline/,logs/,setup/,cards/,report/}} /runs/{flow}/nodes/{node}/
        GET /runs/{study}/{{,hypotheses/,data/,deliverable/,tables/}} /artifacts/{artifact}/ /asks/{approval}/
        GET /inspect/?inspect={run} /inspect/?inspect={study}&{{row=1,hypothesis=1,delegation={delegation}}}
        GET /compare/?a={run}&b={flow} {editor}{{,setup/,evals/,evals/cases/}} /evaluations/{evaluation}/
        GET /projects/{project}/ /wallets/{wallet}/
        GET /api/v1/runs/{run}/{{,overview/,stages/,attempts/,events/,artifacts/,notes/,approvals/,questions/}}
        GET /api/v1/runs/{run}/{{trace,score,report}}/ /api/v1/artifacts/{artifact}/ /api/v1/evaluations/{evaluation}/
        GET /api/v1/runs/{study}/{{study,hypotheses,rows,tables,executions}}/
        GET /api/v1/agents/{agent}/{{,revisions/,revisions/1/,cases/}}?project={project}
    """,
    MEMBERS: """
        POST /runs/{run}/{{stop,kill,continue,notes,follow-up,report,case}}/ /runs/{study}/re-execute/ /chats/new/
        POST /asks/{approval}/{{decide,heartbeat}}/ /asks/{question}/answer/ /asks/{event}/emit/
        POST {editor}{{,draft/,run/,evals/cases/,evals/start/}} /agents/{{check,new,new-study}}/
        POST /evaluations/{evaluation}/
        GET {editor}run/?like={run} /runs/{run}/launch/
        POST /api/v1/runs/{run}/{{stop,kill,continue,follow-up,audit}}/ /api/v1/runs/{study}/executions/
        POST /api/v1/runs/{run}/notes/ /api/v1/questions/{question}/ <- {{"text": "Hi"}}
        POST /api/v1/runs/{run}/emit/ <- {{"name": "go"}}
        POST /api/v1/approvals/{approval}/ <- {{"decision": "deny"}}
        POST /api/v1/runs/ <- {{"agent": "{flow_agent}", "project": "{project}", "reuse": "{flow}"}}
        POST /api/v1/agents/ <- {{"files": {{"config.yaml": "name: a"}}, "project": "{project}"}}
        POST /api/v1/agents/{agent}/cases/ <- {{"jsonl": "x", "project": "{project}"}}
        POST /api/v1/agents/{agent}/evaluations/ <- {{"tag": "none", "project": "{project}"}}
        POST /api/v1/evaluations/{evaluation}/stop/ /api/v1/inbox/{approval}/heartbeat/
    """,
    FULL_STEPS: """
        GET /runs/{run}/{{steps,export}}/ /api/v1/runs/{run}/{{steps,states,export,events/1}}/
        POST /runs/{study}/fork/ /api/v1/runs/{study}/ask-why/
        POST /runs/{study}/ask-why/ <- {{"agent": ""}}
        POST /api/v1/runs/{study}/fork/ <- {{"card": 1}}
    """,
    ADMINS: """
        GET /projects/{project}/audit/ /api/v1/agents/{agent}/secrets/?project={project}
        POST /projects/{project}/{{members/{membership},invitations,tools}}/ {editor}secrets/
        POST /api/v1/agents/{agent}/secrets/ <- {{"name": "S", "value": "a-long-value", "project": "{project}"}}
        DELETE! /api/v1/agents/{agent}/secrets/S/?project={project}
    """,
    SERVER: """
        GET /metrics /audit/ /models/{{,new/,mcp/,local/,search/,{model}/}}
        GET /api/v1/{{models,mcp-servers,models/{model}}}/
        POST /projects/ {editor}grants/ /runs/{run}/trust/ /models/{{test,{model}/test,{spare_model}/remove}}/
        POST /api/v1/{{models,mcp-servers,models/{model}/test,wallets/{wallet}/top-up}}/
        POST /api/v1/agents/{agent}/grants/ <- {{"project": "{project}"}}
        PATCH /api/v1/{{models/{model},wallets/{wallet}}}/
        DELETE /api/v1/{{models/{other_model},mcp-servers/{mcp}}}/
    """,
    PRIVATE: """
        GET /runs/{turn}/{{,timeline/,logs/,steps/,export/,report/}} /chats/{chat}/ /attachments/{attachment}/
        GET /compare/?a={run}&b={turn} /inspect/?inspect={turn} /wallets/{own_wallet}/
        GET /api/v1/runs/{turn}/{{,events/,steps/,export/}} /api/v1/conversations/{chat}/{{,messages/}}
        GET /api/v1/attachments/{attachment}/
        POST /api/v1/runs/{turn}/stop/
    """,
    PRIVATE_WRITE: """
        GET /chats/{chat}/{{settings,state}}/ /runs/{turn}/redo/ /api/v1/conversations/{chat}/state/
        POST /chats/{chat}/{{send/,branch/?run={turn_id}}} /api/v1/runs/{turn}/redo/
        POST /api/v1/conversations/{chat}/state/ <- {{"state": {{}}}}
        POST /api/v1/conversations/{chat}/messages/ <- {{"text": "Hi"}}
        PATCH /api/v1/conversations/{chat}/
    """,
    OWN: """
        POST! /tokens/{token}/revoke/
        DELETE! /api/v1/memories/{memory}/
    """,
    "ihfffff": "POST /asks/{second_question}/undo/",
    "ihffffy": "POST /wallets/{wallet}/",
    "ihffy": "POST! /runs/{flow}/delete/\nDELETE! /api/v1/runs/{parked}/",
    "ihhhy": "POST! /chats/{spare_chat}/delete/\nDELETE! /api/v1/conversations/{chat}/",
    "ihhhhhh": "GET /accounts/2fa/{{totp/deactivate,recovery-codes,recovery-codes/download}}/",
    "fyyyyyy": "GET /login/used/",
    "iffffff": "GET /accounts/{{,2fa/}}reauthenticate/ /accounts/reauthenticate/code/",
    "hhhhhhh": "GET /api/nothing",
    "iiiiiii": """
        GET /accounts/3rdparty/login/error/ /accounts/oidc/sso/{{login,logout}}/callback/
        POST /logout/
    """,
}


def list_routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + (str(pattern.pattern).removeprefix("^") if prefix else str(pattern.pattern))
        if hasattr(pattern, "url_patterns"):
            yield from list_routes(pattern.url_patterns, route)
        elif hasattr(pattern.callback, "actions"):
            yield from ((method.upper(), route) for method in pattern.callback.actions if method != "head")
        else:
            yield "", route


def classify_response(response):
    """Map a response to its character in `EXPECTED`. A validation error counts as allowed."""
    status = response.status_code
    if status == 401 or response.headers.get("Location", "").startswith("/login/"):
        return "i"
    return {403: "f", 404: "h"}.get(status, "y" if status < 500 and status != 405 else f"({status})")


def check_admin_routes(page_clients):
    """Request each admin route with 1 for every id, and return the routes."""
    covered_routes = {
        (method, route) for method, route in list_routes(get_resolver().url_patterns) if route.startswith("admin/")
    }
    for _, route in covered_routes:
        path = "/" + re.sub(r"\(\?P<\w+>([^|)]*)[^)]*\)|<[^>]+>", lambda match: match[1] or "1", route).rstrip("$")
        *non_admin_responses, admin = (
            client.get(path, follow_redirects="logout" not in path) for client in page_clients
        )
        assert all(
            response.status_code in (302, 403) or response.url.path == "/login/" for response in non_admin_responses
        ), path
        assert admin.status_code < 500, path
    return covered_routes


def classify_subscription(client, name, key, cursor):
    site_url = str(client.base_url).rstrip("/")
    cookie = f"runsite_session={client.cookies.get('runsite_session')}"
    try:
        with connect(
            f"ws{site_url[4:]}/ws/", origin=site_url, additional_headers={"Cookie": cookie}, proxy=None
        ) as socket:
            socket.send(json.dumps([{"follow": name, "key": key, "cursor": cursor}]))
            return "y" if socket.recv(30) else ""
    except InvalidStatus:
        return "i"
    except ConnectionClosed:
        return "h"


@pytest.mark.slow
def test_every_route_enforces_its_permissions(tenant):
    fixtures = create_route_fixtures(tenant)
    mismatches = []
    asking_run = tenant.start_run(Reply("", [("ask_person", {"question": "And?"})]), interactive=True)
    path_values = vars(fixtures) | {
        "turn_id": fixtures.ids[fixtures.turn],
        "second_question": asking_run.wait_for_pending("questions")[0]["id"],
    }
    path_values["spare_chat"] = tenant.run_agent(Reply("Hi.")).conversation
    members = [tenant.create_user(role) for role in (Role.VIEWER, Role.MEMBER, Role.ADMIN)]
    users = [tenant.create_non_member(), *members[:2], tenant.owner, members[2], tenant.create_user(admin=True)]
    anonymous_client = httpx2.Client(base_url=tenant.url, trust_env=False)
    anonymous_client.get("/login/")
    anonymous_client.headers["X-CSRFToken"] = anonymous_client.cookies["runsite_csrf"]
    page_clients = [anonymous_client, *(client.create_page_client() for client in users)]
    api_clients = [ApiClient(tenant.url, "rs_wrong"), *users]

    subscriptions = {
        "run": [(fixtures.ids[fixtures.run], 0, VIEWERS), (path_values["turn_id"], 0, PRIVATE)],
        "visibility": [(fixtures.ids[fixtures.run], "", VIEWERS), (path_values["turn_id"], "", PRIVATE)],
        "roles": [("", "outdated", "ihhhhhh")],
        "conversation": [(fixtures.chat, "0:0:-1:ended", PRIVATE)],
        **{name: [("", "", SIGNED_IN)] for name in ("runs", "inbox", "chats")},
    }
    assert subscriptions.keys() == SUBSCRIPTION_HANDLERS.keys()
    for name, cases in subscriptions.items():
        for *arguments, expected in cases:
            assert "".join(classify_subscription(client, name, *arguments) for client in page_clients) == expected, name

    covered_routes = check_admin_routes(page_clients)
    form = {
        "agent": f"{tenant.project}/demo",
        "project": fixtures.project,
        "base": 1,
        "step": 1,
        "role": 1,
        "do": "top-up",
    }
    for expected, lines in (
        *EXPECTED.items(),
        (PUBLIC, "POST /accounts/oidc/sso/logout/"),
    ):  # Last, since it signs out.
        for line in lines.format(**path_values).strip().splitlines():
            request, _, body = line.partition(" <- ")
            marked_method, *paths = request.split()
            for path in (expanded for pattern in paths for expanded in expand_braces(pattern)):
                method = marked_method.rstrip("!")
                match = resolve(path.partition("?")[0])
                actual = ""
                is_api = hasattr(match.func, "actions")
                covered_routes.add((method if is_api else "", match.route))
                request_options = (
                    {"json": json.loads(body or "{}")} if is_api else {"data": form | json.loads(body or "{}")}
                )
                for client in api_clients if is_api else page_clients:
                    actual += classify_response(
                        client.request(
                            method, tenant.url + path, **(request_options if method in ("POST", "PATCH") else {})
                        )
                    )
                    if marked_method != method and actual[-1] == "y":
                        break
                if actual != expected[: len(actual)]:
                    mismatches.append(f"{method} {path}: {actual}, not {expected} for {', '.join(USER_KINDS)}")
    assert mismatches == [], "\n".join(mismatches)
    assert sorted(set(list_routes(get_resolver().url_patterns)) - covered_routes) == []
