"""Building REPORT.md from a trace."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from runs.reports import gates
from runs.reports.trace import Trace, TraceNode
from runsite.lib.formatting import format_cost, format_duration, truncate_line
from runsite.lib.json_values import Json

MAX_LOG_LINES = 20


def _escape_text(value: object, width: int = 400) -> str:
    """Escape Markdown syntax, also inside a table cell, and truncate to `width` characters."""
    return re.sub(r"([\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w))", r"\\\1", truncate_line(str(value), width))


def _format_code_block(text: str) -> str:
    """The fence is longer than any run of backticks in `text`."""
    fence = "`" * max(3, *(len(backticks) + 1 for backticks in re.findall("`+", text)), 0)
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _format_table(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_escape_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def build_report(trace: Trace) -> str:
    return "\n\n".join(_generate_blocks(trace)) + "\n"


def _generate_blocks(trace: Trace) -> Iterator[str]:
    results = gates.evaluate_gates(trace)
    cost = format_cost(Decimal(trace["cost_usd"]), trace["unpriced_calls"], Decimal(trace["assumed_usd"]))
    yield f"# {_escape_text(trace['experiment'])}"
    yield (
        f"Run `{trace['run_id']}` of revision {trace['revision']} is **{trace['state']}**, and scores "
        f"**{results['score']:.2f}**. It started at {trace['started_at'][:19].replace('T', ' ')} UTC, ran for "
        f"{format_duration(trace['duration_s'])}, and cost {cost}."
    )
    if trace["error"]:
        yield _format_code_block(trace["error"])
    if trace["answer"]:
        yield from ("## Result", _format_code_block(trace["answer"]))
    yield "## Gates"
    yield _format_table(
        ["Gate", "Verdict", "Evidence"],
        [[gate["gate"], "passed" if gate["passed"] else "FAILED", gate["evidence"]] for gate in results["gates"]],
    )
    for node in trace["nodes"]:
        yield from _generate_node_blocks(node)


def _generate_node_blocks(node: TraceNode) -> Iterator[str]:
    provenance = node["provenance"]
    origin = node["cached_from"]
    yield f"## {_escape_text(node['node_id'])}: {node['state']}"
    calls = [call["tool"] if call["ok"] else f"{call['tool']} ({call['status']})" for call in provenance["tool_calls"]]
    details = {
        "Edited since it ran": "yes" if origin and origin["edited"] else None,
        "Reused from": origin and f"{origin['run']}, which ran it at {origin['at'][:19].replace('T', ' ')} UTC",
        "Took": node["state"] in ("passed", "failed") and format_duration(node["duration_s"]),
        "Skipped": node["skipped_because"],
        "Params": node["params"] and json.dumps(node["params"], ensure_ascii=False),
        "Read": ", ".join(
            node["inputs"].get(read["port"], read["port"]) if read["found"] else f"{read['port']} (missing)"
            for read in provenance["inputs_read"]
        ),
        "Data files": ", ".join(provenance["data_files"]),
        "Fetched": ", ".join(provenance["urls_fetched"]),
        "Called": ", ".join(f"{call} × {calls.count(call)}" for call in dict.fromkeys(calls)),
        "Wrote": ", ".join(provenance["files_written"]),
        **{f"Output {_escape_text(port)}": _format_output(value) for port, value in node["outputs"].items()},
    }
    yield (
        "\n".join(f"- {name}: {_escape_text(detail)}" for name, detail in details.items() if detail)
        or "Nothing is on record."
    )
    if node["logs"]:
        yield _format_code_block("\n".join(node["logs"][-MAX_LOG_LINES:]))
    if node["error"]:
        yield _format_code_block(node["traceback"] or node["error"])


def _format_output(value: Json) -> str:
    if isinstance(value, dict) and "$dataset" in value:
        return f"{value['$dataset']}, shape {value.get('shape')}, {value.get('bytes')} bytes"
    return json.dumps(value, ensure_ascii=False)
