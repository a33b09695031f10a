"""Is a planet's period proportional to its distance to the power 1.5? Try: runsite run examples/kepler"""

import csv
import math
import statistics
from pathlib import Path
from typing import Any

from runsite.sdk import Node


def config(node: Node) -> dict[str, Any]:
    target = {name: node.params[name] for name in ("expected", "tolerance")}
    return {"leave_out": node.params["leave_out"], "target": target}


def fetch(node: Node) -> dict[str, Any]:
    rows = csv.DictReader(Path("data/planets.csv").read_text().splitlines())
    orbits = [
        {"planet": row["planet"], "au": float(row["au"]), "years": 36_000 / float(row["degrees_per_century"])}
        for row in rows
        if row["planet"] not in node.inputs["leave_out"]
    ]
    node.log(f"Read {len(orbits)} orbits.")
    return {"orbits": orbits}


def analyze(node: Node) -> dict[str, Any]:
    orbits = node.inputs["orbits"]
    log_distances = [math.log(orbit["au"]) for orbit in orbits]
    log_periods = [math.log(orbit["years"]) for orbit in orbits]
    exponent = statistics.linear_regression(log_distances, log_periods).slope
    return {"fit": {"exponent": round(exponent, 4), "planets": len(orbits)}}


def evaluate(node: Node) -> dict[str, Any]:
    fit = node.inputs["fit"]
    target = node.inputs["target"]
    return {"verdict": {**fit, **target, "agrees": abs(fit["exponent"] - target["expected"]) <= target["tolerance"]}}


def present(verdict: dict[str, Any]) -> str:
    agrees = "agrees" if verdict["agrees"] else "does not agree"
    return f"Over {verdict['planets']} planets the exponent is {verdict['exponent']}, which {agrees} with Kepler's 1.5."
