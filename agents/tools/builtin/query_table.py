"""The `query_table` tool."""

from collections.abc import Sequence

from agents.tables.names import assign_table_names
from agents.tables.ranges import TableRange
from agents.tools.capabilities import Capabilities
from agents.tools.child_process.runner import call_in_child, decode_small_json
from agents.tools.registry import ToolOutput, Workspace, tool


@tool("🗃️", read_only=True, summary_argument="sql", timeout_seconds=180, capabilities=Capabilities(reads_files=True))
async def query_table(
    workspace: Workspace, sql: str, encoding: str = "", ranges: Sequence[TableRange] = ()
) -> ToolOutput:
    """Run one SQL SELECT (DuckDB) over the run's CSV, Excel, JSON and Parquet files.

    Each file is a table named after it: sales.csv is `sales`. The result also lists each table's columns,
    types, encoding, the lines used and left out, and notes; tell the user of any that affect your answer.
    Give `ranges` only if the wrong lines were used, and `encoding` only if the text is garbled.
    """
    names = assign_table_names(workspace.files)
    sources = [{"table": table, "file": file, "path": await workspace.get_path(file)} for file, table in names.items()]
    overrides = [table_range.model_dump() for table_range in ranges]
    encoded_result, summary = await call_in_child(
        "agents.tables.query:run_encoded", sql=sql, sources=sources, encoding=encoding, ranges=overrides
    )
    return ToolOutput(decode_small_json(encoded_result), summary)
