"""The `evaluate` tool, which calls the study's evaluator and adds each result to the store."""

import asyncio
from functools import partial
from typing import Any, cast

import orjson

from agents.sandbox.host import Host, UserCodeError
from agents.tools.registry import Tool, ToolError, ToolOutput, Workspace
from runs.models import Run
from runs.services.lifecycle import log_event
from runs.services.stages import update_stage
from runs.studies import monitor, store
from runs.studies.executor.prompts import format_store_totals
from runs.studies.models import Evaluation
from runs.worker.executors.collaboration import CallCollaboration
from runsite.lib.formatting import format_count, format_duration

MAX_BATCH_SIZE = 1000
MAX_RETURNED_ROWS = 50
MAX_ROW_BYTES = 20_000
SAVE_INTERVAL_SECONDS = 0.1
DESCRIPTION = "Evaluate each of the inputs with the study's evaluator. Every evaluation becomes a row of the store."


def build_evaluate_tool(host: Host, timeout_seconds: float) -> Tool:
    """`host` has loaded the evaluator. `timeout_seconds` applies to each evaluation."""
    evaluator = host.load_result["evaluator"]
    item_schema = dict(evaluator["parameters"])
    parameters = {
        "type": "object",
        "properties": {
            "inputs": {"type": "array", "items": item_schema, "minItems": 1, "maxItems": MAX_BATCH_SIZE},
            "namespace": {"type": "string", "maxLength": 64, "description": "Groups rows, such as one sweep."},
            "notes": {"type": "string", "maxLength": 1000, "description": "Why you are trying these."},
        },
        "required": ["inputs"],
        "additionalProperties": False,
    }
    if "$defs" in item_schema:  # References resolve against the root schema.
        parameters["$defs"] = item_schema.pop("$defs")

    async def evaluate(
        workspace: Workspace, inputs: list[dict[str, Any]], namespace: str = "", notes: str = ""
    ) -> ToolOutput:
        batch = EvaluationBatch(cast(CallCollaboration, workspace.collaboration), host, timeout_seconds)
        return await batch.run(inputs, store.normalize_namespace(namespace), notes)

    return Tool(
        "evaluate",
        f"{DESCRIPTION} {evaluator['description']}".strip(),
        parameters,
        evaluate,
        takes_workspace=True,
        emoji="🧪",
        timeout_seconds=MAX_BATCH_SIZE * (timeout_seconds + 60),  # Each evaluation has its own timeout.
        confirm=bool(evaluator.get("confirm")),
    )


class EvaluationBatch:
    """One call of the tool. It evaluates its inputs in order, and saves the finished rows at intervals."""

    def __init__(self, call: CallCollaboration, host: Host, timeout_seconds: float) -> None:
        self._call = call
        self._host = host
        self._timeout_seconds = timeout_seconds
        self._rows: list[Evaluation] = []
        self._saved_count = 0
        self._last_trace = ""

    async def run(self, inputs: list[dict[str, Any]], namespace: str, notes: str) -> ToolOutput:
        writer = self._call.context.writer
        if any(len(orjson.dumps(row_inputs)) > MAX_ROW_BYTES for row_inputs in inputs):
            raise ToolError(f"The inputs of one evaluation take at most {MAX_ROW_BYTES:,} bytes.")
        await writer.write(lambda run: store.check_capacity(run.study, namespace, inputs))
        task = asyncio.ensure_future(self._evaluate_all(inputs, namespace, notes))
        try:
            while True:
                done, _ = await asyncio.wait([task], timeout=SAVE_INTERVAL_SECONDS)
                if done:
                    break
                if len(self._rows) > self._saved_count:
                    await writer.write(partial(self._save_rows, rows=self._rows.copy()))
        finally:
            task.cancel()
        totals = await writer.write(self._finish_batch)
        task.result()  # An error is raised only after the finished rows have been saved.
        return _build_output(self._rows, totals, len(inputs))

    async def _evaluate_all(self, inputs: list[dict[str, Any]], namespace: str, notes: str) -> None:
        """A stop lets the evaluation in flight finish, and starts no other."""
        lease = self._call.context.lease
        for row_inputs in inputs:
            if lease.get_stop_cause():
                return
            if not self._host.is_alive:
                await self._host.restart()
            outputs, error = await self._evaluate_one(row_inputs)
            row = Evaluation(
                stage=self._call.stage,
                step=self._call.step.number,
                namespace=namespace,
                inputs=row_inputs,
                outputs=outputs,
                notes=notes,
                error=error,
                seconds=lease.elapsed_seconds,
            )
            self._rows.append(row)

    async def _evaluate_one(self, inputs: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """Return the outputs and an error message, one of which is empty."""
        try:
            async with asyncio.timeout(self._timeout_seconds):
                outputs = await self._host.call("evaluate", inputs=inputs)
        except UserCodeError as error:
            self._last_trace = error.trace
            return {}, error.full_message.replace("The agent's", "The evaluator's")
        except TimeoutError:
            self._host.terminate()
            return {}, f"It took longer than {format_duration(self._timeout_seconds)}, and was ended."
        if not isinstance(outputs, dict):
            return {}, f"An evaluator returns a dict of its outputs by name, and this gave {type(outputs).__name__}."
        if len(orjson.dumps(outputs)) > MAX_ROW_BYTES:
            return {}, f"The outputs of one evaluation take at most {MAX_ROW_BYTES:,} bytes."
        return outputs, ""

    def _save_rows(self, run: Run, rows: list[Evaluation]) -> None:
        """Saved rows are counted in the database, because a commit whose connection was lost may have succeeded."""
        stage = self._call.stage
        new_rows = rows[stage.evaluations.filter(step=self._call.step.number).count() :]
        if new_rows:
            for row in new_rows:
                row.pk = None
            store.add_rows(run.study, new_rows)
            text = f"{stage} added row {new_rows[0].number}"
            if len(new_rows) > 1:
                text += f" to row {new_rows[-1].number}"
            log_event(run, "evaluated", text, stage=stage.pk)
        self._saved_count = len(rows)

    def _finish_batch(self, run: Run) -> str:
        """Return a description of the store's totals."""
        self._save_rows(run, self._rows)
        monitor.check_duplicates(run, self._call.stage, self._rows)
        if trace := f"{self._last_trace}\n{self._host.output_tail}".strip():
            update_stage(run, self._call.stage, trace=trace)
        return format_store_totals(run.study)


def _build_output(rows: list[Evaluation], totals: str, requested_count: int) -> ToolOutput:
    failed_count = sum(bool(row.error) for row in rows)
    duplicate_count = sum(bool(row.duplicate_of) for row in rows)
    failures = f", of which {failed_count:,} failed" if failed_count else ""
    sentences = [f"{format_count(len(rows), 'evaluation')}{failures}.", totals]
    if duplicate_count:
        sentences.append(f"The monitor flagged {format_count(duplicate_count, 'duplicate')}.")
    if len(rows) < requested_count:
        sentences.append(f"The run is stopping, so {requested_count - len(rows):,} were not started.")
    card_summary = " ".join(sentences)
    if len(rows) > MAX_RETURNED_ROWS:
        sentences.append(f"The first {MAX_RETURNED_ROWS} are shown. Use query_store for the rest.")
    returned_rows = [_serialize_row(row) for row in rows[:MAX_RETURNED_ROWS]]
    return ToolOutput({"summary": " ".join(sentences), "rows": returned_rows}, card_summary)


def _serialize_row(row: Evaluation) -> dict[str, Any]:
    data: dict[str, Any] = {"row": row.number}
    if row.error:
        data["error"] = row.error
    else:
        data["outputs"] = row.outputs
        data["counts"] = row.counts
    if row.duplicate_of:
        data["duplicate_of"] = row.duplicate_of
    return data
