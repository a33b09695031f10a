"""The invariants that the record must satisfy after any sequence of faults. Each violation is a `kind: detail` line."""

import json
from collections import Counter, defaultdict

from django.db.models import Count, F, Max, Sum

from chat.models import Message
from runs.models import ACTIVE_STATUSES, Event, Run, Step
from runsite.accounts.models import Wallet


def find_permanent_violations(effect_keys):
    """Yield the violations that no later progress can undo, which can therefore be checked while runs are active."""
    for run in Run.objects.filter(status__in=("failed", "halted")):
        yield f"failed: {run}: {run.reason}"
    for key, count in Counter(effect_keys).items():
        if count > 1:
            yield f"duplicate effect: {key}"


def find_violations(effect_keys, requested_names):
    """Yield every violation, once all runs should have ended.

    `effect_keys` has the idempotency key of each non-repeatable call that reached the mock server.
    `requested_names` has the run's name for each model request.
    """
    runs = {run.pk: run for run in Run.objects.all()}
    for run in runs.values():
        if run.status in ACTIVE_STATUSES:
            yield f"stuck: {run} is {run.status}"
    yield from find_permanent_violations(effect_keys)
    yield from _check_steps(runs, Counter(effect_keys), Counter(requested_names))
    yield from _check_events(runs)
    yield from _check_messages(runs)
    yield from _check_ledger()


def _check_steps(runs, effect_counts, request_counts):
    steps_by_run = defaultdict(list)
    for step in Step.objects.annotate(path=F("stage__path")).defer("input", "output").order_by("number"):
        steps_by_run[step.run_id].append(step)
    recorded_keys = set()
    for run in runs.values():
        steps = steps_by_run[run.pk]
        task = json.loads(run.goal)
        yield from _check_run_steps(run, steps, task["plan"])
        request_counts[task["name"]] -= sum(step.kind != "tool" for step in steps)
        for step in steps:
            if step.name != "write_remote":
                continue
            key = f"{run.ref}/{step.path or 'root'}/{step.position}.{step.index}"
            if step.status in ("completed", "unknown"):
                recorded_keys.add(key)
            if step.status == "completed" and not effect_counts[key]:
                yield f"effect recorded but not performed: {key}"
    for key in effect_counts.keys() - recorded_keys:
        yield f"step lost: no step records the effect {key}"
    for name, unrecorded_count in request_counts.items():
        if unrecorded_count > 0:
            yield f"model request not recorded: {name}"


def _check_run_steps(run, steps, plan):
    if [step.number for step in steps] != list(range(1, run.last_step + 1)):
        yield f"step lost: {run} has a gap"
    if run.status not in ACTIVE_STATUSES and any(step.status in ("running", "waiting") for step in steps):
        yield f"step left open: {run}"
    if sum(step.cost_usd or 0 for step in steps) != run.cost_usd:
        yield f"run cost differs from its steps: {run}"
    completion_counts = Counter(
        (step.path, step.position, step.index) for step in steps if step.status == "completed" and step.position
    )
    if any(count > 1 for count in completion_counts.values()):
        yield f"completed call repeated: {run}"
    planned_calls = {(turn, index) for turn, calls in enumerate(plan, 1) for index in range(len(calls))}
    root_calls = {(step.position, step.index) for step in steps if not step.path}
    if run.status == "completed" and planned_calls - root_calls:
        yield f"step lost: {run} completed without all its calls"


def _check_events(runs):
    for run_id, count, last_seq in Event.objects.values_list("run").annotate(count=Count("seq"), last=Max("seq")):
        if not count == last_seq == runs[run_id].seq:
            yield f"event gap: {runs[run_id]}"


def _check_messages(runs):
    """An ended run has one user message, and one assistant message for each attempt."""
    message_counts = Counter(Message.objects.values_list("run", "role"))
    for run in runs.values():
        if run.status in ACTIVE_STATUSES:
            continue
        if message_counts[run.pk, "user"] != 1 or message_counts[run.pk, "assistant"] != run.attempt:
            yield f"wrong message count: {run}"


def _check_ledger():
    run_total = Run.objects.aggregate(total=Sum(F("cost_usd") + F("assumed_usd")))["total"]
    for wallet in Wallet.objects.all():
        ledger_total = wallet.entries.filter(kind="attempt").aggregate(total=Sum("amount_usd"))["total"]
        if wallet.held_usd or not wallet.spent_usd == ledger_total == run_total:
            totals = f"held {wallet.held_usd}, spent {wallet.spent_usd}, ledger {ledger_total}, runs {run_total}"
            yield f"ledger: {wallet} has {totals}"
