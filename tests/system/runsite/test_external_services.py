"""External Postgres and Redis: behind PgBouncer, and over TLS."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from runsite.lib.conda_packages import install_service_programs
from runsite.lib.data_directory import DataDirectory
from runsite.server.postgres import get_unprivileged_launcher
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.server import RUNSITE_COMMAND, find_free_port, skip_or_fail
from tests.support.waiting import wait_until

PGBOUNCER_CONFIG = """
[databases]
session = host={sockets} dbname=runsite user=runsite pool_mode=session
transaction = host={sockets} dbname=runsite user=runsite pool_mode=transaction
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
default_pool_size = 40
"""
PRINT_SESSION_SETTINGS = """
from django.db import connection
with connection.cursor() as cursor:
    cursor.execute("SELECT current_setting('idle_in_transaction_session_timeout'), current_setting('jit')")
    print(*cursor.fetchone())
"""
# For each URL in argv, prints what each Redis client of a server process reports when it connects.
CONNECT_REDIS_CLIENTS = """
import asyncio, json, runpy, sys

import django, redis
from channels_redis.utils import create_pool, decode_hosts
from django.conf import settings

django.setup()

def connect_celery():
    runpy.run_module("runsite.celery")["app"].connection().connect()

def connect_channels():
    (host,) = decode_hosts([settings.REDIS_URL])
    asyncio.run(redis.asyncio.Redis(connection_pool=create_pool(host)).ping())

def connect_directly():
    redis.Redis.from_url(settings.REDIS_URL).ping()

for settings.REDIS_URL in sys.argv[1:]:
    results = []
    for connect in (connect_celery, connect_channels, connect_directly):
        try:
            connect()
            results.append("connected")
        except Exception as error:
            results.append("rejected" if "certificate verify failed" in str(error) else repr(error))
    print(json.dumps(results))
"""


@contextmanager
def run_service(command, port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as process:
        try:
            wait_until(is_listening)
            yield
        finally:
            process.kill()


@pytest.fixture
def pgbouncer_url(server, tmp_path):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        skip_or_fail("This test needs pgbouncer.")
    port = find_free_port()
    config_path = tmp_path / "pgbouncer.ini"
    config_path.write_text(
        PGBOUNCER_CONFIG.format(sockets=DataDirectory.from_environment().get_socket_directory(), port=port)
    )
    command_prefix, _ = get_unprivileged_launcher()
    with run_service([*command_prefix, program, config_path], port):
        yield f"postgresql://runsite@127.0.0.1:{port}"


def test_worker_runs_behind_pgbouncer_in_session_mode_with_session_settings(tenant, server, pgbouncer_url):
    queue = make_unique_name("pooled")
    database_url = f"{pgbouncer_url}/session"
    with server.run_extra_worker(queue, DATABASE_URL=database_url):
        run = tenant.run_agent(call_tool("calculator", expression="1 + 1"), Reply("Done."), launch={"queue": queue})
    assert run.answer == "Done."
    command = [sys.executable, "-m", "django", "shell", "-v", "0", "-c", PRINT_SESSION_SETTINGS]
    environment = server.environment | {"DATABASE_URL": database_url, "DJANGO_SETTINGS_MODULE": "runsite.settings"}
    assert subprocess.check_output(command, env=environment, text=True).split() == ["8s", "off"]


def test_pgbouncer_transaction_mode_is_rejected_with_reason(server, pgbouncer_url):
    environment = server.environment | {"DATABASE_URL": f"{pgbouncer_url}/transaction"}
    result = subprocess.run([*RUNSITE_COMMAND, "worker"], env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert "PgBouncer with `pool_mode = transaction`" in result.stderr
    assert "Traceback" not in result.stderr


def test_every_redis_client_verifies_certificate_and_hostname(tmp_path):
    port = find_free_port()
    certificate = tmp_path / "certificate.pem"
    key = tmp_path / "key.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    create_certificate = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*create_certificate, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    listen = ["--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--save", ""]
    tls = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    expected_results = {
        f"rediss://localhost:{port}/0": "rejected",
        f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}": "rejected",
        f"rediss://localhost:{port}/0?ssl_ca_certs={certificate}": "connected",
    }
    with run_service([install_service_programs() / "valkey-server", *listen, *tls], port):
        command = [sys.executable, "-c", CONNECT_REDIS_CLIENTS, *expected_results]
        environment = os.environ | {"DJANGO_SETTINGS_MODULE": "runsite.settings"}
        lines = subprocess.check_output(command, env=environment, text=True, timeout=90).splitlines()
    assert [json.loads(line) for line in lines] == [[result] * 3 for result in expected_results.values()]
