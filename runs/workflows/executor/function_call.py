"""One call of a node's function in a host: a Python agent's turn, with inputs and outputs."""

from typing import Any

import orjson
from pydantic import ValidationError

from agents.config.workflow_nodes import NodeConfig
from agents.runtime.journal import RunOutcome
from agents.sandbox.host import UserCodeError
from agents.sandbox.protocol import InputRequest, NodeReturnValue
from agents.tools.builtin.artifacts import NODE_WRITE_TOOL_NAME
from agents.tools.registry import RunFile
from runs.models import Stage
from runs.models.node_results import NodeResult
from runs.services.files import store_file
from runs.worker.context.run_context import RunContext
from runs.worker.executors.python.turn import CodeTurn, StageFields
from runs.worker.executors.stage_resources import StageResources
from runs.worker.executors.stage_specs import StageSpec
from runs.workflows.executor.values import copy_referenced_files
from runsite.lib.database.async_calls import retry_database_call
from runsite.sdk.values.packing import MAX_INLINE_BYTES

MAX_RECORDED_READS = 1000
MAX_OUTPUTS_BYTES = 201 * MAX_INLINE_BYTES  # The SDK sends at most 200 inline values, with their names.


class NodeFunctionCall(CodeTurn):
    """`inputs` are the node's packed values, by input name. `run` fills in `result` and `datasets`."""

    HOST_METHOD = "node"

    def __init__(
        self,
        context: RunContext,
        stage: Stage,
        spec: StageSpec,
        resources: StageResources,
        node: NodeConfig,
        inputs: dict[str, Any],
    ) -> None:
        super().__init__(context, stage, spec, resources)
        self._node = node
        self._inputs = inputs
        self.result = NodeResult()
        self.datasets: list[RunFile] = []

    async def _build_arguments(self) -> dict[str, Any]:
        return {
            **self._build_session_arguments(),
            "entry": self._node.run,
            "name": self._stage.name,
            "params": self._node.params,
            "found": list(self._inputs),
            "folder": str(self._host.plan.host_directory / "files"),
        }

    def _describe_error(self, error: UserCodeError) -> str:
        return error.full_message

    async def _send_input(self, request: InputRequest) -> None:
        """Inputs are sent on demand, so that the node's result can list those that the function read."""
        read = {"port": request.port[:100], "found": request.port in self._inputs}
        if read not in self.result.inputs_read and len(self.result.inputs_read) < MAX_RECORDED_READS:
            self.result.inputs_read.append(read)
        value = self._inputs.get(request.port)
        await copy_referenced_files(value, self._context, self._host)
        self._host.send(id=request.id, value=value)

    def _may_upload(self, tool_name: str) -> bool:
        return tool_name == NODE_WRITE_TOOL_NAME or super()._may_upload(tool_name)

    async def _handle_return_value(self, return_value: Any) -> tuple[RunOutcome, StageFields]:
        try:
            returned = NodeReturnValue.model_validate(return_value)
        except ValidationError as error:
            raise UserCodeError(
                "A node has at most 200 outputs, each with a name of up to 200 characters.", str(error)
            ) from None
        missing_uploads = returned.previews.keys() - self._uploads.files.keys()
        if missing_uploads or len(orjson.dumps(returned.outputs)) > MAX_OUTPUTS_BYTES:
            raise UserCodeError("The node's outputs did not arrive as the SDK sends them.")
        self.result.outputs = returned.outputs
        self.result.not_finite = returned.not_finite
        self.result.data_files = returned.opened
        self.result.previews = returned.model_dump(exclude_defaults=True)["previews"]
        self.datasets = [await retry_database_call(self._store_dataset, name) for name in returned.previews]
        return RunOutcome("completed"), {"trace": self._host.output_tail}

    def _store_dataset(self, name: str) -> RunFile:
        return store_file(name, self._uploads.open_file(name))
