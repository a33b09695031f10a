"""Running the launcher command of each queued run that has one. Web processes do it: workers may be on the cluster."""

import re
import shlex
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO

from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet

from agents.models import Launcher
from agents.runtime.journal import RunOutcome
from runs.models import Run, Status, Submission
from runs.services import lifecycle
from runsite.lib import periodic
from runsite.lib.database.polling import has_rows
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import sanitize_text
from runsite.lib.secrets import mask_credentials

MAX_OUTPUT_BYTES = 20_000
NOT_STARTED_EXIT_CODE = 127


def _select_unsubmitted_runs() -> QuerySet[Run]:
    submitted = Submission.objects.filter(run=OuterRef("pk"), attempt=OuterRef("attempt"))
    return Run.objects.filter(~Exists(submitted), status=Status.QUEUED).exclude(launcher="")


@periodic.register_job(periodic.LEASES)
def submit_queued_runs() -> None:
    if not has_rows(_select_unsubmitted_runs):
        return
    for run in _select_unsubmitted_runs():
        submission, created = Submission.objects.get_or_create(run=run, attempt=run.attempt)
        if created:
            threading.Thread(target=_submit_run, args=[run, submission], daemon=True).start()


def _submit_run(run: Run, submission: Submission) -> None:
    try:
        launcher = Launcher.objects.get(name=run.launcher)
        connection.close()
        _run_launcher(run, launcher, submission)
    except (Launcher.DoesNotExist, OSError) as error:
        submission.output, submission.exit_code = (
            getattr(error, "strerror", "It has been removed."),
            NOT_STARTED_EXIT_CODE,
        )
        _save_submission(submission)


def _run_launcher(run: Run, launcher: Launcher, submission: Submission) -> None:
    """There is no timeout, because a command such as `srun` lasts as long as its worker. It outlives this process."""
    command = [
        argument.replace("{run}", run.ref).replace("{queue}", run.queue) for argument in shlex.split(launcher.command)
    ]
    with tempfile.TemporaryFile("a+b") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        while submission.exit_code is None:
            with suppress(subprocess.TimeoutExpired):
                submission.exit_code = process.wait(1)
            if (text := _read_output(output)) != submission.output or submission.exit_code is not None:
                submission.output = text
                submission.job_id = submission.job_id or ("" if submission.exit_code else _parse_job_id(launcher, text))
                _save_submission(submission)


def _read_output(output: IO[bytes]) -> str:
    output.seek(0)
    return mask_credentials(sanitize_text(output.read(MAX_OUTPUT_BYTES).decode(errors="replace")))


def _parse_job_id(launcher: Launcher, output: str) -> str:
    match = re.search(launcher.job_pattern, output)
    return (match[min(match.re.groups, 1)] or "")[:100] if match else ""


def _save_submission(submission: Submission) -> None:
    with lifecycle.lock_run(submission.run_id) as run:
        submission.save()
        subject = f"The launcher {run.launcher}"
        if submission.exit_code and run.status == Status.QUEUED and run.attempt == submission.attempt:
            reason = f"{subject} failed, with code {submission.exit_code}. {truncate_line(submission.output, 300)}"
            lifecycle.end_run(run, RunOutcome("failed", reason.strip()))
        elif submission.exit_code == 0 and run.active:
            lifecycle.log_event(
                run, "launched", f"{subject} submitted {f'job {submission.job_id}' if submission.job_id else 'it'}"
            )
    connection.close()
