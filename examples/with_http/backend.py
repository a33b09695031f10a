"""A backend that depends only on Runsite's JSON protocol. Run it with: python backend.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class BackendHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        turn = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        word = turn["text"].split()[-1]
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.end_headers()
        for update in (
            {"tool_calls": [{"name": "count_letters", "arguments": {"word": word}, "result": len(word)}]},
            {"text": f"It has {len(word)} "},
            {"text": "letters.", "state": {"turns": turn["state"].get("turns", 0) + 1}},
        ):
            self.wfile.write(json.dumps(update).encode() + b"\n")


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8781
    HTTPServer(("127.0.0.1", port), BackendHandler).serve_forever()
