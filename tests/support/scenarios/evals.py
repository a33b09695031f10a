"""Six eval cases. The odd-numbered ones have the tag `odd`."""

import json

CASES = [
    {"id": f"c{number}", "input": f"Say {number}", "expected": str(number), "tags": ["odd"] if number % 2 else []}
    for number in range(6)
]
CASES_JSONL = "".join(f"{json.dumps(case)}\n" for case in CASES)
