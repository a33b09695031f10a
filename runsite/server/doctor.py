"""The checks of `runsite doctor`. They change nothing and make no billed request. Each failure names its remedy."""

import shutil
from collections.abc import Iterator
from typing import NamedTuple

import httpx2
from django.conf import settings
from django.core.mail import mailers

from runsite.lib.data_directory import DataDirectory, get_public_url
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, truncate_line
from runsite.server import bootstrap, services
lazy from agents.llm.probe import check_model_server
lazy from agents.models import Model
lazy from agents.sandbox import bubblewrap
lazy from runs.models import DEFAULT_QUEUE, Run, Status, Worker

MIN_FREE_BYTES = 2**30


class CheckResult(NamedTuple):
    name: str
    passed: bool
    message: str


def run_checks(data_directory: DataDirectory) -> Iterator[CheckResult]:
    try:
        services.require_services(data_directory)
        yield CheckResult("Services", True, "Postgres and Redis answer.")
        bootstrap.load_django()
        bootstrap.check_settings()
    except InvalidRequestError as error:
        yield CheckResult("Services and settings", False, truncate_line(str(error), 600))
        return
    if bootstrap.has_pending_migrations():
        yield CheckResult("Database", False, "It has pending migrations. Run `runsite migrate`.")
        return
    yield _check_web(data_directory)
    yield from _check_workers()
    yield _check_sandbox()
    yield from _check_models()
    yield _check_email()
    yield _check_disk(data_directory)


def _check_web(data_directory: DataDirectory) -> CheckResult:
    url = get_public_url() or data_directory.get_local_url()
    try:
        httpx2.get(f"{url}/healthz", timeout=10).raise_for_status()
    except httpx2.HTTPError as error:
        remedy = "Start `runsite web`, and check the proxy and RUNSITE_PUBLIC_URL."
        return CheckResult("Web", False, f"{url} does not answer: {truncate_line(str(error), 120)}. {remedy}")
    return CheckResult("Web", True, f"{url} answers.")


def _check_workers() -> Iterator[CheckResult]:
    queues = Run.objects.filter(status=Status.QUEUED, launcher="").values_list("queue", flat=True).distinct()
    for queue in sorted({DEFAULT_QUEUE, *queues}):
        worker_count = Worker.filter_listening(queue).count()
        if worker_count:
            yield CheckResult("Workers", True, f"{format_count(worker_count, 'worker')} on the queue {queue}.")
        else:
            remedy = f"Start one with `runsite worker --queue {queue}`."
            yield CheckResult("Workers", False, f"None listens on the queue {queue}. {remedy}")


def _check_sandbox() -> CheckResult:
    try:
        program = bubblewrap.find_bubblewrap()
    except InvalidRequestError as error:
        remedy = "Install bubblewrap and allow user namespaces; see `runsite docs sandbox in a container`."
        return CheckResult("Sandbox", False, f"Pushed code and notebooks cannot run. {error} {remedy}")
    return CheckResult("Sandbox", True, f"{program} works.")


def _check_models() -> Iterator[CheckResult]:
    models = list(Model.objects.order_by("name"))
    if not models:
        yield CheckResult("Models", False, "There is only the scripted demo. Add a model on the Models page.")
    for model in models:
        try:
            probe = check_model_server(model)
        except InvalidRequestError as error:
            yield CheckResult(f"Model {model}", False, str(error))
        else:
            yield CheckResult(f"Model {model}", probe.ok, probe.message)


def _check_email() -> CheckResult:
    if not settings.SENDS_EMAIL:
        return CheckResult("Email", True, "Off. RUNSITE_SMTP_URL turns it on.")
    try:
        with mailers.default:
            return CheckResult("Email", True, "Its server answers.")
    except OSError as error:
        return CheckResult("Email", False, f"{truncate_line(str(error), 200)}. Check RUNSITE_SMTP_URL.")


def _check_disk(data_directory: DataDirectory) -> CheckResult:
    path = data_directory.path
    free_bytes = shutil.disk_usage(path if path.exists() else path.anchor).free
    message = f"{free_bytes / 2**30:,.1f} GB is free for the data directory."
    if free_bytes < MIN_FREE_BYTES:
        return CheckResult("Disk", False, f"{message} Free some space, or set RUNSITE_RETENTION_DAYS.")
    return CheckResult("Disk", True, message)
