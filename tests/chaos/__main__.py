"""The chaos command: starts runs while injecting faults, and prints a summary and any violations."""

import argparse
import json
import os
import random
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import django
import httpx2

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings
from django.db import connection

from runs.models import Event, Run, Step
from tests.chaos import audit, faults
from tests.support.clients import ACTIVE_STATUSES, ApiClient
from tests.support.mocks.http_server import MockServer
from tests.support.server import Server
from tests.support.waiting import wait_until


def generate_task(rng, name, urls, *, delegation_weight):
    """Return a random task: side effects, reads and calls that need approval, sometimes inside delegations."""
    replies = []
    for _ in range(rng.randint(2, 4)):
        kind = rng.choices(["write_remote", "read_remote", "echo", "delegate"], [6, 3, 1, delegation_weight])[0]
        if kind == "delegate":
            tasks = [json.dumps(generate_task(rng, name, urls, delegation_weight=0)) for _ in range(2)]
            replies.append([[kind, {"agent": "helper", "task": task}] for task in tasks])
        else:
            arguments = {"text": name} if kind == "echo" else {"url": urls[kind]}
            replies.append([[kind, arguments]] * rng.randint(1, 2))
    return {"name": name, "plan": replies}


def configure_server(api, counter_url):
    """Add the model, the wallet limits and the two agents. The model reports each request to `counter_url`."""
    api.request_json(
        "models/", name="planned", provider="planned", model_id="m", base_url=counter_url, price_in=1, price_out=10
    )
    for wallet in api.get_all("wallets/"):
        api.request_json(f"wallets/{wallet['id']}/", "PATCH", limit_usd=10**6)
    config = {"model": "planned", "tools": ["write_remote", "read_remote", {"name": "echo", "confirm": True}]}
    api.request_json("agents/", name="helper", files={"config.yaml": json.dumps(config)})
    api.request_json("agents/", name="lead", files={"config.yaml": json.dumps({**config, "delegates": ["helper"]})})


def retry_request(request, cancelled=None):
    """Retry `request` until the server handles it. Once the event `cancelled` is set, return without a response."""

    def try_request():
        with suppress(httpx2.TransportError):
            response = request()
            if response.status_code < 500:
                return response
        time.sleep(0.2)
        return cancelled is not None and cancelled.is_set()

    return wait_until(try_request, 120)


def simulate_users(api, rng, finished):
    """Approve every pending call, and occasionally stop or kill a run and continue it, until `finished` is set."""
    while not finished.wait(0.3):
        for approval in retry_request(lambda: api.get("inbox/")).json()["results"]:
            retry_request(
                lambda approval=approval: api.post(f"approvals/{approval['id']}/", json={"decision": "approve"}),
                finished,
            )
        for status, action in (
            ("running", rng.choice(["stop", "kill"])),
            ("stopped", "continue"),
            ("cancelled", "continue"),
        ):
            if action == "continue" or rng.random() < 0.1:
                for run in retry_request(partial(api.get, f"runs/?status={status}&limit=1")).json()["results"]:
                    retry_request(lambda run=run, action=action: api.post(f"runs/{run['id']}/{action}/"), finished)


def wait_for_runs(should_abort):
    """Wait until every run has ended, or no event was recorded for three lease periods."""
    active_runs = Run.objects.filter(status__in=ACTIVE_STATUSES)
    last_event_count = None
    last_progress_at = time.monotonic()
    connection.close()
    while (
        active_runs.exists() and time.monotonic() - last_progress_at < 3 * settings.LEASE_SECONDS and not should_abort()
    ):
        event_count = Event.objects.count()
        if event_count != last_event_count:
            last_event_count = event_count
            last_progress_at = time.monotonic()
        time.sleep(0.2)


def main():
    parser = argparse.ArgumentParser(description="Run agents under seeded faults, then audit the record.")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=faults.FAULTS, help="inject one kind of fault")
    parser.add_argument("--without-lease-check", action="store_true", help="break the server, to see the audit fail")
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first failed run or duplicate effect")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    schedule = faults.build_schedule(rng, options.faults, [options.only] if options.only else list(faults.FAULTS))
    environment = {"RUNSITE_PLUGINS": "tests.chaos.plugin"}
    if options.without_lease_check:
        environment["WITHOUT_LEASE_CHECK"] = "1"
    with MockServer() as mock_server, Server(os.environ["RUNSITE_DATA"], "--workers", "2", **environment) as server:
        effect_latch, read_latch, request_latch = (mock_server.create_latch(blocking=False) for _ in range(3))
        api = ApiClient(server.url, server.token)
        finished = threading.Event()
        configure_server(api, request_latch.url)
        urls = {"write_remote": effect_latch.url, "read_remote": read_latch.url}
        goals = [
            json.dumps(generate_task(rng, f"run{number}", urls, delegation_weight=1)) for number in range(options.runs)
        ]
        wait_until(lambda: server.get_health().get("workers") == 2)
        user_thread = threading.Thread(
            target=simulate_users, args=(api, random.Random(options.seed), finished), daemon=True
        )
        user_thread.start()

        def start_runs(batch):
            for goal in batch:
                retry_request(lambda goal=goal: api.post("runs/", json={"agent": "lead", "goal": goal}))
                time.sleep(2 / len(batch))

        def find_early_violations():
            if not options.fail_fast:
                return []
            connection.close()  # A fault may have restarted Postgres.
            return list(audit.find_permanent_violations(list(effect_latch.requests)))

        for number, kind in enumerate(schedule):
            print(f"Fault {number + 1} of {len(schedule)}: {kind}", file=sys.stderr)
            start_thread = threading.Thread(target=start_runs, args=[goals[number :: len(schedule)]])
            start_thread.start()
            faults.inject_fault(server, rng, kind)
            start_thread.join()
            if find_early_violations():
                break
        wait_for_runs(find_early_violations)
        finished.set()
        user_thread.join()
        wait_for_runs(find_early_violations)
        violations = find_early_violations() or list(
            audit.find_violations(effect_latch.requests, request_latch.requests)
        )
        recovered_runs = Run.objects.filter(events__text__startswith="Its worker was lost").distinct()
        summary = {
            "runs": Counter(Run.objects.values_list("status", flat=True)),
            "faults": Counter(schedule[: number + 1]),
            "runs that lost a worker": recovered_runs.count(),
            "runs continued": Run.objects.filter(attempt__gt=1).count(),
            "steps": Counter(Step.objects.values_list("status", flat=True)),
            "effects": len(effect_latch.requests),
            "violations": len(violations),
            "by kind": Counter(violation.partition(":")[0] for violation in violations),
        }
        connection.close_pool()
    print(json.dumps(summary, indent=2), *sorted(violations)[:20], sep="\n")
    return bool(violations)


sys.exit(main())
