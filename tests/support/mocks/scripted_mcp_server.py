"""A scripted MCP server over streamable HTTP, with sessions as in protocol version 2025-06-18."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class McpRequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def write_response(self, status, body=None, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def do_GET(self):
        self.write_response(405)

    do_DELETE = do_GET

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        envelope = {"jsonrpc": "2.0", "id": request.get("id")}
        session_id = self.headers["Mcp-Session-Id"]
        if server.error_status:
            self.write_response(server.error_status, {"detail": f"Rejected {self.headers['Authorization']}"})
        elif request["method"] == "initialize":
            session_id = uuid.uuid4().hex
            server.session_ids.add(session_id)
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
            self.write_response(200, envelope | {"result": result}, {"Mcp-Session-Id": session_id})
        elif session_id not in server.session_ids:
            error = {"code": -32000, "message": "No valid session ID"}
            self.write_response(server.expired_status if session_id else 400, envelope | {"error": error})
        elif request["method"] == "tools/list":
            self.write_response(200, envelope | {"result": {"tools": server.tools}})
        elif request["method"] == "tools/call":
            server.calls.append(request["params"])
            self.write_response(200, envelope | server.handle_call(request["params"]))
        else:
            self.write_response(202)


class ScriptedMcpServer(ThreadingHTTPServer):
    """`handle_call` maps a call's `params` to a dict with its `result` or `error`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), McpRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools = []
        self.calls = []
        self.session_ids = set()
        self.error_status = None
        self.expired_status = 404
        self.handle_call = lambda params: create_text_result(params["name"])
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *arguments):
        self.shutdown()
        self.server_close()


def create_text_result(text, **fields):
    return {"result": {"content": [{"type": "text", "text": text}], **fields}}
