"""The demo agent's scripted model. It only chooses calls: every figure it quotes comes from a real tool."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import orjson

from agents.llm.client import ModelRequestOptions, Usage
from agents.llm.messages import Message, ModelReply, TextMessage, TextPart, ToolCall, ToolResult
from runsite.lib.json_values import Json

SALES_CSV = """\
month,region,product,revenue
Jan,North,Kettles,4200
Jan,South,Kettles,3100
Jan,North,Toasters,2500
Jan,West,Blenders,1800
Feb,South,Toasters,2900
Feb,West,Kettles,3600
Feb,North,Blenders,2100
Mar,South,Blenders,2600
Mar,West,Toasters,2200
Mar,North,Kettles,4700
"""
FOLLOW_UP_GOAL = "Now split that by region"
YEAR_COUNT = 20
UNKNOWN_GOAL_ANSWER = (
    "I am the demo agent's **scripted** model, and I only know the three goals on the first page. "
    "For anything else, a server admin can add a real model:\n\n"
    "- **A provider or your own server:** open [Models](/models/) and choose *Add a model*.\n"
    "- **A key in the environment:** set `OPENAI_API_KEY`, `ANTHROPIC_API_KEY` or `GEMINI_API_KEY`, "
    "and start `runsite up` again.\n"
    "- **No key:** start with `runsite up --local-model`.\n\n"
    "Then pick the `general` agent."
)

type ReplyParts = list[TextPart | ToolCall]
# Takes the results so far, and whether the reply must be an answer because no more tools can be called.
type Script = Callable[[list[ToolResult], bool], ReplyParts]


def _build_answer(text: str) -> ReplyParts:
    return [TextPart("text", text)]


def _build_tool_call(text: str, tool: str, **arguments: Json) -> ReplyParts:
    return [TextPart("text", text), ToolCall(f"demo_{tool}", tool, arguments)]


def _create_revenue_script(column: str, *, with_chart: bool, footer: str = "") -> Script:
    def run_script(results: list[ToolResult], must_answer: bool) -> ReplyParts:
        if not results:
            return _build_tool_call(
                "I'll save some made-up sales to work on.", "artifact_write", name="sales.csv", content=SALES_CSV
            )
        if len(results) == 1:
            if must_answer:
                return _build_answer("I saved `sales.csv`, but was stopped before I could query it.")
            sql = f"SELECT {column}, sum(revenue) AS revenue FROM sales GROUP BY 1 ORDER BY 2 DESC"
            return _build_tool_call(f"Now I'll total the revenue for each {column}.", "query_table", sql=sql)
        rows = orjson.loads(results[1].text)["rows"]
        if with_chart and len(results) == 2 and not must_answer:
            labels, values = zip(*rows, strict=True)
            chart_arguments = {
                "title": f"Revenue by {column}",
                "x": labels,
                "series": [{"name": "Revenue", "y": values}],
            }
            return _build_tool_call("A chart will make the gap easy to see.", "chart", kind="bar", **chart_arguments)
        table = "\n".join(f"| {name} | {total:,} |" for name, total in rows)
        summary = f"**{rows[0][0]}** brought in the most: {rows[0][1]:,} of {sum(row[1] for row in rows):,}."
        return _build_answer(f"{summary}\n\n| {column.title()} | Revenue |\n|---|--:|\n{table}\n\n{footer}".strip())

    return run_script


def _run_savings_script(results: list[ToolResult], must_answer: bool) -> ReplyParts:
    if len(results) < YEAR_COUNT and not must_answer:
        year = len(results) + 1
        plan = f"Year {year} of {YEAR_COUNT}. Press Stop whenever you like, and I'll answer from the years so far."
        return _build_tool_call(plan, "calculator", expression=f"round(1000 * 1.05 ** {year}, 2)")
    balances = [f"{float(result.text.rpartition(' ')[2]):,.2f}" for result in results]
    table = "\n".join(f"| {year} | {balance} |" for year, balance in enumerate(balances, 1))
    summary = f"After year {len(results)} of {YEAR_COUNT}, the 1,000 has grown to **{balances[-1]}**."
    return _build_answer(f"{summary}\n\n| Year | Balance |\n|--:|--:|\n{table}")


@dataclass(frozen=True)
class DemoGoal:
    text: str
    shows: str  # The feature that it demonstrates.
    script: Script


DEMO_GOALS = [
    DemoGoal(
        "Which month had the most revenue? Chart it.", "A table query", _create_revenue_script("month", with_chart=True)
    ),
    DemoGoal("Grow 1,000 at 5% for 20 years, one year at a time.", "Stop, with an answer", _run_savings_script),
    DemoGoal(
        "Total the revenue by product.",
        "A follow-up",
        _create_revenue_script("product", with_chart=False, footer=f"To try a follow-up, send: *{FOLLOW_UP_GOAL}*."),
    ),
]


def _run_region_script(results: list[ToolResult], must_answer: bool) -> ReplyParts:
    if not results:
        sql = "PIVOT sales ON region USING sum(revenue) GROUP BY product ORDER BY product"
        return _build_tool_call("I'll query the same file again.", "query_table", sql=sql)
    table = orjson.loads(results[0].text)
    lines = [table["columns"], ["---", *["--:"] * (len(table["columns"]) - 1)], *table["rows"]]
    cells = ([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in line] for line in lines)
    return _build_answer("Revenue by product and region:\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in cells))


def _explain_steps(results: list[ToolResult]) -> ReplyParts:
    steps = "\n".join(f"- `{result.call.name}` {result.text.partition(']')[0]}]" for result in results)
    return _build_answer(
        f"My model is **scripted**, so I have no reasons, only steps. A real one explains them.\n\n{steps}"
    )


class DemoClient:
    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage | None]:
        texts = [message.text for message in messages if isinstance(message, TextMessage)]
        goal = [text for text in texts if not text.startswith("[Runsite]")][-1].lower()
        results = [message for message in messages if isinstance(message, ToolResult)]
        script = next((demo.script for demo in DEMO_GOALS if goal.startswith(demo.text.lower())), None)
        if "by region" in goal and "sales.csv" in goal:
            script = _run_region_script
        successful_results = [result for result in results if result.ok]
        if any(result.step < 0 for result in results):  # They were copied, for Ask why.
            reply = ModelReply(_explain_steps(results))
        elif len(successful_results) < len(results) and (options.may_call or not successful_results):
            reply = ModelReply(
                _build_answer(f"My script ends here, because a tool did not succeed: {results[-1].text}")
            )
        else:
            reply = ModelReply(
                script(successful_results, not options.may_call) if script else _build_answer(UNKNOWN_GOAL_ANSWER)
            )
        for word in re.findall(r"\s*\S+", reply.text):
            await asyncio.sleep(0.03 if reply.calls else 0.012)
            on_text(word)
        return reply, None
