"""Querying a file as `query_table` does, without a server."""

import tempfile
from pathlib import Path

from agents.tables import query


def query_file(content, name="t.csv", sql="FROM t", encoding="", ranges=()):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return query.run_query(sql, [{"table": "t", "file": name, "path": str(path)}], encoding, ranges)
