"""A weekly digest. Try: runsite run examples/digest"""

import json
import statistics
from pathlib import Path
from typing import Any

from runsite.sdk import Denied, Node


def teams(node: Node) -> dict[str, Any]:
    return {"tickets": json.loads(Path("made-up-tickets.json").read_text())}


def count(node: Node) -> dict[str, Any]:
    team = node.inputs["tickets"]["team"]
    hours = node.inputs["tickets"]["hours_open"]
    return {"figures": {"team": team, "tickets": len(hours), "median_hours": statistics.median(hours)}}


def review(node: Node) -> dict[str, Any]:
    try:
        return {**node.approve("publish_digest", text=node.inputs["text"]), "approved": True}
    except Denied:
        return {"text": node.inputs["text"], "approved": False}


def publish(node: Node) -> dict[str, Any]:
    node.write("digest.md", node.inputs["text"])
    return {"text": node.inputs["text"]}
