"""WebSocket subscriptions: cursors, authorization and revocation."""

import json
import re
from contextlib import ExitStack

import pytest
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from runsite.accounts.models import User
from tests.support.mocks.http_server import Latch, Reply, loop_on_calculator


def open_socket(client, origin=None, signed_in=True):
    cookie = f"runsite_session={client.create_page_client().cookies['runsite_session']}" if signed_in else ""
    url = client.site_url.replace("http", "ws") + "/ws/"
    return connect(url, origin=origin or client.site_url, additional_headers={"Cookie": cookie}, proxy=None)


def subscribe(connection, name, key, cursor):
    connection.send(json.dumps([{"follow": name, "key": str(key), "cursor": str(cursor)}]))


def wait_for_close_code(connection):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            connection.recv(30)
    return closed.value.rcvd.code


def test_socket_sends_only_events_after_cursor(tenant):
    run = tenant.run_agent(loop_on_calculator, limits={"steps": 3})
    second_card_seq = next(event["seq"] for event in run.get_events() if event["opened"] == 4)
    with open_socket(tenant.owner) as connection:
        subscribe(connection, "run", run.id, second_card_seq)
        assert re.findall(r'data-order="(\d+)"', connection.recv(30)) == ["2", "3"]


def test_socket_rejects_anonymous_users_foreign_origins_and_hidden_resources(tenant, mock_server):
    run = tenant.run_agent(Reply("Done."))
    private_turn = tenant.run_agent(Reply("Done."), mode="chat")
    for options in ({"signed_in": False}, {"origin": mock_server.url}):
        with pytest.raises(InvalidStatus):
            open_socket(tenant.owner, **options)
    member = tenant.create_user()
    member_run = member.start_run(run.agent).wait_until_ended()
    for client, *subscription in (
        (tenant.create_non_member(), "run", run.id, 0),
        (member, "run", private_turn.id, 0),
        (member, "conversation", run.conversation, "0:0:ended"),
        (member, "conversation", member_run.conversation, f"{private_turn.id}:0"),
        (member, "run", "nonsense", 0),
    ):
        with open_socket(client) as connection:
            subscribe(connection, *subscription)
            with pytest.raises(ConnectionClosed):
                connection.recv(30)


def test_socket_closes_when_user_leaves_project(tenant):
    run = tenant.run_agent(Reply("Done."))
    member = tenant.create_user()
    with open_socket(member) as connection:
        subscribe(connection, "run", run.id, 0)
        connection.recv(30)
        member.user.memberships.all().delete()
        assert wait_for_close_code(connection) == 4401


def test_sign_out_closes_only_that_users_socket(tenant):
    latch = Latch()
    run = tenant.start_run(Reply("Done.", latch=latch))
    (signed_out, password_changed, deactivated) = [tenant.create_user() for _ in range(3)]
    with ExitStack() as stack:
        owner_socket, *revoked_sockets = (
            stack.enter_context(open_socket(member))
            for member in (tenant.owner, signed_out, password_changed, deactivated)
        )
        for connection in (owner_socket, *revoked_sockets):
            subscribe(connection, "run", run.id, 0)
            connection.recv(30)
        next(
            session
            for session in Session.objects.all()
            if session.get_decoded().get(SESSION_KEY) == str(signed_out.user.pk)
        ).delete()
        User.objects.filter(pk=password_changed.user.pk).update(password="another")
        User.objects.filter(pk=deactivated.user.pk).update(is_active=False)
        assert [wait_for_close_code(connection) for connection in revoked_sockets] == [4403] * 3
        latch.release()
        while "Done." not in owner_socket.recv(30):
            pass
