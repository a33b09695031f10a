"""The gates: six checks of a trace that use no model. A run that fails any of them scores 0."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypedDict

from agents.config.workflow_nodes import RUN_NODE_NAME
from agents.tools.capabilities import get_capabilities
from runs.models import Stage, Status, Step
from runs.models.node_results import SKIPPED_BY_CONDITION, SUCCESSFUL_STATES
from runs.reports.trace import Trace, TraceNode
from runsite.lib.formatting import format_count

MAX_SHOWN_PROBLEMS = 20


class Findings(NamedTuple):
    problems: list[str]
    success_message: str  # Shown if there are no problems.


class GateResult(TypedDict):
    gate: str
    passed: bool
    evidence: str


class GateResults(TypedDict):
    run_id: str
    score: float
    gates: list[GateResult]


def evaluate_gates(trace: Trace) -> GateResults:
    results: list[GateResult] = []
    for name, check in GATES.items():
        problems, success_message = check(trace)
        evidence = " ".join(problems[:MAX_SHOWN_PROBLEMS]) or success_message
        results.append({"gate": name, "passed": not problems, "evidence": evidence})
    return {"run_id": trace["run_id"], "score": float(all(result["passed"] for result in results)), "gates": results}


def list_external_sources(node: TraceNode) -> list[str]:
    """Return the URLs and tools from which the node got data from outside the run and its directory."""
    provenance = node["provenance"]
    tools = (call["tool"] for call in provenance["tool_calls"] if call["ok"])
    source_tools = (tool for tool in dict.fromkeys(tools) if _is_source_tool(tool))
    return [*provenance["urls_fetched"], *(f"the tool {tool}" for tool in source_tools)]


def _is_source_tool(name: str) -> bool:
    """A tool that fetches URLs is listed by its URLs instead."""
    capabilities = get_capabilities(name)
    return capabilities.is_data_source and not capabilities.fetches_url


def _list_successful_nodes(trace: Trace) -> list[TraceNode]:
    return [node for node in trace["nodes"] if node["state"] in SUCCESSFUL_STATES]


def _check_completion(trace: Trace) -> Findings:
    problems = []
    if trace["state"] != Status.COMPLETED:
        problems.append(f"The run is {trace['state']}. {trace['error'] or ''}".strip())
    return Findings(problems, "The run completed.")


def _check_nodes_ran(trace: Trace) -> Findings:
    problems = [
        f"{node['node_id']} is {node['state']}."
        for node in trace["nodes"]
        if node["state"] not in SUCCESSFUL_STATES and node["skipped_because"] != SKIPPED_BY_CONDITION
    ]
    counts = Counter(node["state"] for node in trace["nodes"])
    return Findings(
        problems,
        f"{counts[Stage.State.PASSED]} passed, {counts[Stage.State.CACHED]} cached, "
        f"{counts[Stage.State.SKIPPED]} left out by their own condition.",
    )


def _check_inputs(trace: Trace) -> Findings:
    reads = [(node["node_id"], read) for node in trace["nodes"] for read in node["provenance"]["inputs_read"]]
    problems = [f"{name} read {read['port']}, which was not there." for name, read in reads if not read["found"]]
    if problems:
        problems.append("Test for an optional input with `in`.")
    return Findings(problems, f"{format_count(len(reads), 'port')} read, and none was missing.")


def _check_outputs(trace: Trace) -> Findings:
    declared = [(node, port) for node in _list_successful_nodes(trace) for port in node["declared_outputs"]]
    problems = [f"{node['node_id']}.{port} is missing." for node, port in declared if port not in node["outputs"]]
    problems += [
        f"{node['node_id']}.{port} has a number that is not finite."
        for node, port in declared
        if port in node["not_finite"]
    ]
    return Findings(problems, f"{format_count(len(declared), 'declared output')}, none missing and all finite.")


def _check_tool_calls(trace: Trace) -> Findings:
    """A call that a user denied does not count as a failure of its tool."""
    outcomes: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for node in _list_successful_nodes(trace):
        for call in node["provenance"]["tool_calls"]:
            if call["status"] != Step.Status.DENIED:
                outcomes[call.get("item", node["node_id"]), call["tool"]].append(call["ok"])
    problems = [
        f"{name} passed, though {tool} only failed."
        for (name, tool), successes in outcomes.items()
        if not any(successes)
    ]
    call_count = sum(map(len, outcomes.values()))
    return Findings(problems, f"{format_count(call_count, 'tool call')}, and no tool only failed.")


def _list_read_ports(node: TraceNode) -> list[str]:
    """Return the upstream ports, as `node.output`, that were read. A node reused by `--only` may have lost some."""
    input_names = (read["port"] for read in node["provenance"]["inputs_read"] if read["found"])
    return [node["inputs"][name] for name in input_names if name in node["inputs"]]


def _find_lineage(name: str, nodes: dict[str, TraceNode]) -> str | None:
    """Return the shortest path from a data source to the node `name`. Params count only if there is no other source."""
    paths = {name: name}
    params_path = None
    queue = [name] if name in nodes else []
    for current in queue:  # Breadth-first: the loop appends to `queue`.
        node = nodes[current]
        ports = _list_read_ports(node)
        run_inputs = [port for port in ports if port.startswith(f"{RUN_NODE_NAME}.")]
        sources = [*list_external_sources(node), *node["provenance"]["data_files"], *run_inputs]
        if sources:
            return f"{sources[0]} → {paths[current]}"
        if node["params"] and not node["inputs"]:
            params_path = params_path or f"its params → {paths[current]}"
        for port in ports:
            upstream = port.rpartition(".")[0]
            if upstream in nodes and upstream not in paths:
                paths[upstream] = f"{upstream} → {paths[current]}"
                queue.append(upstream)
    return params_path


def _check_lineage(trace: Trace) -> Findings:
    """If the config names no result, every node that no other node reads from counts as one."""
    nodes = {node["node_id"]: node for node in _list_successful_nodes(trace)}
    result_node, _, output = (trace["result"] or "").rpartition(".")
    if result_node:
        has_output = result_node in nodes and output in nodes[result_node]["outputs"]
        if result_node != RUN_NODE_NAME and not has_output:
            return Findings([f"There is no {trace['result']}."], "")
        final_nodes = [result_node]
    else:
        upstream_nodes = {port.rpartition(".")[0] for node in nodes.values() for port in node["inputs"].values()}
        final_nodes = sorted(nodes.keys() - upstream_nodes)
    if not final_nodes:
        return Findings(["No node gave a result."], "")
    lineages = {name: _find_lineage(name, nodes) for name in final_nodes}
    problems = [f"Nothing that {name} read leads back to a recorded source." for name in lineages if not lineages[name]]
    return Findings(problems, "; ".join(filter(None, lineages.values())))


# The keys are part of the score.json format.
GATES: dict[str, Callable[[Trace], Findings]] = {
    "execution_completed": _check_completion,
    "all_nodes_ran": _check_nodes_ran,
    "inputs_resolved": _check_inputs,
    "outputs_valid": _check_outputs,
    "tools_succeeded": _check_tool_calls,
    "result_traceable": _check_lineage,
}
