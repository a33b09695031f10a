"""Executing a notebook in the sandbox, on a copy of the store. It has no secrets, no network and no evaluator."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import IO

from pydantic import ValidationError

from agents.models import Revision
from agents.runtime.journal import GracefulStop, RunOutcome
from agents.sandbox.host import Host, UserCodeError
from agents.sandbox.launch import HostSpec
from runs.models import Artifact, Run, Stage
from runs.services.lifecycle import lock_run, log_event
from runs.studies.csv_export import write_tables
from runs.studies.deliverable import CELLS_TIMEOUT_SECONDS, EXECUTION_TIMEOUT_SECONDS, load_notebook
from runs.studies.models import NOTEBOOK_KIND_NAME, Execution, Study
from runs.studies.notebooks.nbformat import MAX_NOTEBOOK_BYTES, Cell, Notebook, describe_difference
from runs.worker.context.lease import Lease
from runs.worker.executors.base import StageExecutor, StageResult, register_executor
from runs.worker.executors.stage_specs import StageSpec
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_duration
from runsite.lib.json_values import sanitize_text

MAX_LOG_LENGTH = 50_000
OUTPUT_POLL_INTERVAL_SECONDS = 0.4

type LogWriter = Callable[[str], Awaitable[None]]


@register_executor(NOTEBOOK_KIND_NAME)
class NotebookExecutor(StageExecutor):
    """Executes a re-execution that a user requested. It is a run so that it has a worker and a lease."""

    @classmethod
    def prepare_stage(cls, run: Run, stage: Stage) -> StageSpec:
        return StageSpec(config=run.revision.config, goal=run.goal)

    async def execute_stage(self, stage: Stage, spec: StageSpec) -> StageResult:
        execution = await retry_database_call(Execution.objects.get, run=self.context.run)
        try:
            await run_execution(execution, self.context.lease)
        except GracefulStop as cause:
            return StageResult(RunOutcome(cause.status, cause.reason))
        return StageResult(RunOutcome("completed", answer=f"It {execution.state}. {execution.reason}".strip()))


async def run_execution(execution: Execution, lease: Lease) -> None:
    """Execute the stored notebook, and record whether it reproduces. Raises GracefulStop if the run stops first."""
    execution.log = ""
    execution.notebook = ""
    execution.state = Execution.State.RUNNING
    running = Execution.objects.filter(pk=execution.pk, state=Execution.State.RUNNING)

    async def append_log(text: str) -> None:
        execution.log = (execution.log + text)[-MAX_LOG_LENGTH:]
        await retry_database_call(running.update, log=execution.log)

    def load_stored_notebook() -> Notebook:
        return load_notebook(Artifact.objects.filter(run=execution.study_id, digest=execution.digest).first())

    try:
        async with lease.apply_timeout(EXECUTION_TIMEOUT_SECONDS, cancel_on_stop=True):
            stored = await retry_database_call(load_stored_notebook)
            executed = await execute_notebook(execution.study_id, stored, append_log)
        execution.reason = describe_difference(stored, executed)
        execution.notebook = await asyncio.to_thread(executed.serialize)
    except InvalidRequestError as error:
        execution.reason = str(error)
    except TimeoutError:
        if cause := lease.get_stop_cause():
            raise cause from None
        execution.reason = "The sandbox did not start in time."
    execution.state = Execution.State.FAILED if execution.reason else Execution.State.PASSED
    await retry_database_call(_save_result, execution)


async def _discard_log(text: str) -> None:
    pass


async def execute_notebook(study_id: int, notebook: Notebook, write_log: LogWriter = _discard_log) -> Notebook:
    """Return the cells with new outputs, up to the first that fails. Raises InvalidRequestError if they cannot run."""
    study, host_spec = await retry_database_call(_load_study_and_host_spec, study_id)
    host = Host(host_spec)
    executed = Notebook(cells=[Cell(cell_type=cell.cell_type, source=cell.source) for cell in notebook.cells])

    def open_host_file(name: str) -> IO[bytes]:
        return (host.directory / "files" / name).open("wb")

    try:
        await write_log("Starting the sandbox\n")
        await host.start()
        await retry_database_call(write_tables, study, open_host_file, escape_formulas=False)
        await write_log(f"Copied the store, with {study.rows:,} rows\n")
        async with asyncio.timeout(CELLS_TIMEOUT_SECONDS):
            await _execute_cells(host, executed.cells, write_log)
    except TimeoutError:
        raise InvalidRequestError(f"The notebook took longer than {format_duration(CELLS_TIMEOUT_SECONDS)}.") from None
    except UserCodeError as error:
        reason = str(error).replace("The agent's", "Its")
        raise InvalidRequestError(f"The notebook could not be run. {reason}") from None
    except ValidationError:
        raise InvalidRequestError("The notebook could not be run. Its outputs are malformed.") from None
    finally:
        host.terminate()
    if len(await asyncio.to_thread(executed.serialize)) > MAX_NOTEBOOK_BYTES:
        raise InvalidRequestError(f"With its outputs, the notebook is larger than {MAX_NOTEBOOK_BYTES // 2**20} MB.")
    return executed


def _load_study_and_host_spec(study_id: int) -> tuple[Study, HostSpec]:
    """A model wrote the notebook, so it is sandboxed even in a trusted study, if a sandbox is available."""
    study = Study.objects.select_related("run__revision__agent").get(pk=study_id)
    revision = study.run.revision
    without_code = Revision(
        agent=revision.agent, number=revision.number, files={"config.yaml": "kind: study"}, lock=revision.lock
    )
    return study, HostSpec(without_code, study.run.owner_id, False, (), (), sandbox_optional=revision.trusted)


async def _execute_cells(host: Host, cells: list[Cell], write_log: LogWriter) -> None:
    """Replace each code cell in `cells` with one that has its outputs."""
    code_indexes = [index for index, cell in enumerate(cells) if cell.cell_type == "code"]
    for execution_count, index in enumerate(code_indexes, 1):
        await write_log(f"Cell {index + 1} of {len(cells)}\n")
        outputs = await _execute_cell(host, cells[index].source, write_log)
        cell = Cell.model_validate({**dict(cells[index]), "outputs": outputs, "execution_count": execution_count})
        cells[index] = cell
        if cell.error:
            await write_log("\n".join(cell.error.traceback) + "\n")
            return


async def _execute_cell(host: Host, source: str, write_log: LogWriter) -> object:
    """Return the cell's unvalidated outputs, and copy what the host prints to the log meanwhile."""
    task = asyncio.ensure_future(host.call("cell", source=source, tables=str(host.plan.host_directory / "files")))
    try:
        while True:
            done, _ = await asyncio.wait([task], timeout=OUTPUT_POLL_INTERVAL_SECONDS)
            if printed := host.output:
                host.output = b""
                await write_log(sanitize_text(printed.decode(errors="replace")))
            if done:
                return task.result()
    finally:
        task.cancel()


def _save_result(execution: Execution) -> None:
    with lock_run(execution.study_id) as run:
        running = Execution.objects.filter(pk=execution.pk, state=Execution.State.RUNNING)
        if running.update(state=execution.state, reason=execution.reason, notebook=execution.notebook):
            text = f"The re-execution {execution.state}. {execution.reason}".strip()
            log_event(run, "deliverable", text, stage=execution.gate_id)
