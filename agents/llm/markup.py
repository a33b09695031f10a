"""Chat-template markup that a server has left unparsed in a reply's text."""

import re
from collections.abc import Sequence
from itertools import islice

from runsite.lib.json_values import Json

THINK_START = "<think>"
THINK_END = "</think>"
# The openings of a tool call in Hermes, Qwen, Llama, Mistral, DeepSeek, Kimi, Gemma, Claude and Harmony templates.
TOOL_CALL_START = re.compile(
    r"<(?:\w{1,16}:)?(?:tool_?calls?|function_calls?|tool_use|tool_code|start_function_call)>"
    r"|<function=|<invoke name=|\[TOOL_(?:CALLS|REQUEST)\]"
    r"|<[|｜]{1,2}(?:python_tag|tool.call|DSML)|<\|channel\|>commentary to=",
    re.IGNORECASE,
)
JSON_TOOL_CALL = re.compile(
    r'[\s\[]{0,20}\{\s{0,20}(?:"type": ?"function",\s{0,20})?"name": ?"([\w-]{1,64})",'
    r'\s{0,20}"(?:arguments|parameters)"'
)
FENCED_TOOL_CALL = re.compile(r"^```tool_(?:code|call)\n", re.MULTILINE)  # Gemma
TOOL_NAME_DISTANCE = 100
MAX_CANDIDATES = 20


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning and the answer in `text`, for a template that puts `<think>` in the prompt."""
    reasoning, tag, answer = text.partition(THINK_END)
    if not tag or THINK_START in reasoning or _is_in_code(text, len(reasoning)):
        return "", text
    is_mid_sentence = re.search(r"""([\w,:] |["'(])\Z""", reasoning[-2:]) and not answer.startswith("\n")
    if is_mid_sentence:
        return "", text
    return reasoning.strip(), answer.lstrip()


def remove_tool_call_markup(text: str, tools: Sequence[Json]) -> str:
    """Return `text` up to the first written-out tool call. `tools` has the schemas of the tools offered.

    Markup in Markdown code is an example, and a tag inside a sentence counts only if a tool's name follows it.
    """
    tool_names = [tool["name"] for tool in tools]
    if not tool_names:
        return text
    json_call = JSON_TOOL_CALL.match(text)
    if json_call and json_call[1] in tool_names:
        return ""
    fenced_call = FENCED_TOOL_CALL.search(text)
    if fenced_call and any(name in text[fenced_call.end() :][:TOOL_NAME_DISTANCE] for name in tool_names):
        text = text[: fenced_call.start()].rstrip()
    for match in islice(TOOL_CALL_START.finditer(text), MAX_CANDIDATES):
        index = match.start()
        starts_line = index == 0 or text[index - 1] == "\n"
        payload = text[match.end() : match.end() + TOOL_NAME_DISTANCE]
        if not _is_in_code(text, index) and (starts_line or any(name in payload for name in tool_names)):
            return text[:index].rstrip()
    return text


def _is_in_code(text: str, index: int) -> bool:
    """A code span opens with one backtick and a fenced block with three, so an odd count is inside either."""
    return text.count("`", 0, index) % 2 == 1
