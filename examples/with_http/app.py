"""An agent served by an HTTP backend. Start backend.py, then in this directory run: runsite up --agent app:chat"""

import os

from runsite.sdk import from_http

chat = from_http(os.environ.get("BACKEND_URL", "http://127.0.0.1:8781/"))
