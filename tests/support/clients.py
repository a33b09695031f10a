"""HTTP clients for the test server, and `Tenant`, which creates a test's project, users, models and agents."""

import uuid
from textwrap import dedent

import httpx2
import yaml

from agents.config.workflow_nodes import NodeConfig
from runsite.accounts import credentials
from runsite.accounts.models import Project, Role, User
from runsite.cli import agent_directory
from runsite.lib.outbound_http import get_ssl_context
from tests.support.run_status import read_run_status
from tests.support.server import ROOT
from tests.support.waiting import DEFAULT_TIMEOUT_SECONDS, wait_until

ACTIVE_STATUSES = ("queued", "running", "waiting")
DEFAULT_TOOLS = (
    *("calculator", "python", "fetch_url", "query_table", "chart", "artifact_write"),
    *("write_remote", "read_remote", "read_with_timeout", "echo", "return_unserializable", "raise_error"),
)
TOOLS_WITH_APPROVAL = [
    {"name": "write_remote", "confirm": True},
    {"name": "echo", "confirm": True},
    "read_remote",
    "calculator",
]
DEFAULT_MODEL_ENTRY = {
    "provider": "openai-compatible",
    "model_id": "m",
    "price_in": 1,
    "price_out": 10,
    "max_output_tokens": 1000,
}


def make_unique_name(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def make_search_marker():
    """Return a unique word that search indexes as a single token."""
    return f"{uuid.uuid4().hex[:8]}x"


class ApiClient(httpx2.Client):
    """A REST API client. Paths are relative to /api/v1/."""

    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(
            base_url=f"{url}/api/v1/", headers=headers, timeout=240, trust_env=False, verify=get_ssl_context()
        )

    def request_json(self, path, method=None, **body):
        """Assert that the request succeeds and return its JSON. `method` defaults to POST with a body, else GET."""
        default_method = "POST" if body else "GET"
        response = self.request(method or default_method, path, json=body or None)
        assert response.is_success, response.text
        return response.json()

    def get_all(self, path):
        """Return the results of every page of a list."""
        results = []
        while path:
            page = self.request_json(path)
            results += page["results"]
            path = page["next"]
        return results

    def start_run(self, agent, goal="Go.", files=None, **fields):
        """`files` maps each attachment's name to its bytes."""
        if not files:
            return RunClient(self, self.request_json("runs/", agent=agent, goal=goal, **fields))
        uploads = [("files", upload) for upload in files.items()]
        response = self.post("runs/", data={"agent": agent, "goal": goal, **fields}, files=uploads)
        assert response.is_success, response.text
        return RunClient(self, response.json())

    def send_message(self, conversation, text):
        """Return the run of the new turn."""
        run_id = self.request_json(f"conversations/{conversation}/messages/", text=text)["run"]
        return RunClient(self, self.request_json(f"runs/{run_id}/"))


class RunClient:
    """One run. Its REST fields are attributes, which `refresh` and the `wait_until_*` methods update."""

    def __init__(self, api, fields):
        self.api = api
        self.path = f"runs/{fields['id']}/"
        self.__dict__.update(fields)

    def refresh(self):
        self.__dict__.update(self.api.request_json(self.path))
        return self

    def wait_until_ended(self, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
        return self._wait_for_status(lambda status: status not in ACTIVE_STATUSES, timeout_seconds)

    def wait_until_parked(self):
        return self._wait_for_status(lambda status: status == "waiting", DEFAULT_TIMEOUT_SECONDS)

    def _wait_for_status(self, is_expected, timeout_seconds):
        # A `UserClient` always uses the session's database, where a query costs a fraction of an API request.
        can_query_database = isinstance(self.api, UserClient)

        def has_expected_status():
            stored_status = read_run_status(self.id) if can_query_database else None
            if stored_status is not None and not is_expected(stored_status):
                return False
            return is_expected(self.refresh().status)

        wait_until(has_expected_status, timeout_seconds)
        return self

    def wait_for_pending(self, resource, min_count=1):
        """Return the pending "approvals" or "questions", once there are at least `min_count`."""

        def get_pending():
            pending = [interrupt for interrupt in self.get_list(resource) if interrupt["status"] == "pending"]
            return pending if len(pending) >= min_count else None

        return wait_until(get_pending)

    def answer_question(self, text):
        """Wait for a pending question and answer it."""
        question = self.wait_for_pending("questions")[0]
        self.api.request_json(f"questions/{question['id']}/", text=text)

    def stop(self):
        self.post_action("stop")
        return self

    def post_action(self, action, **body):
        return self.api.request_json(f"{self.path}{action}/", "POST", **body)

    def get_list(self, resource):
        return self.api.get_all(f"{self.path}{resource}/")

    def get_steps(self, kind=None):
        return [step for step in self.get_list("steps") if kind in (None, step["kind"])]

    def get_step_statuses(self, kind=None):
        return [step["status"] for step in self.get_steps(kind)]

    def get_events(self):
        return self.get_list("events")

    def get_nodes(self):
        """Return the nodes of the run's trace by name."""
        trace = self.api.request_json(f"{self.path}trace/")["trace"]
        return {node["node_id"]: node for node in trace["nodes"]}

    def get_node_states(self):
        return {name: node["state"] for name, node in self.get_nodes().items()}

    def get_messages(self):
        return self.api.get_all(f"conversations/{self.conversation}/messages/")


class UserClient(ApiClient):
    """The API client of a new user, who has `role` in `project`. With `admin`, the user is a server admin."""

    def __init__(self, url, project=None, role=Role.MEMBER, *, admin=False):
        self.user = User.objects.create_user(make_unique_name("user"), is_superuser=admin)
        self.site_url = url
        if project:
            project.memberships.create(user=self.user, role=role)
        super().__init__(url, credentials.create_token(self.user, "tests"))

    def create_login_url(self):
        return self.site_url + credentials.create_login_path(self.user)

    def create_page_client(self):
        """Return a signed-in client for HTML pages, which sends its CSRF token in a header as HTMX does."""
        client = httpx2.Client(base_url=self.site_url, timeout=60, trust_env=False, verify=get_ssl_context())
        client.get(self.create_login_url(), follow_redirects=True)
        client.headers["X-CSRFToken"] = client.cookies["runsite_csrf"]
        return client


class Tenant:
    """A new project, which isolates a test from the others on the shared server.

    `owner` is a member of the project, and `admin` is the server admin. `model` and `script` are the REST fields and
    the `ModelScript` of the most recently added model.
    """

    def __init__(self, server, mock_server):
        self.url = server.url
        self.mock_server = mock_server
        self.project = Project.objects.create(name=make_unique_name("project"))
        self.owner = self.create_user()
        self.admin = ApiClient(server.url, server.token)

    def create_user(self, role=Role.MEMBER, *, admin=False):
        return UserClient(self.url, self.project, role, admin=admin)

    def create_non_member(self):
        """Return a user who is a member of another project only."""
        return UserClient(self.url, Project.objects.create(name=make_unique_name("other")))

    def add_model(self, *replies, **fields):
        """Add a scripted model, priced at $1 and $10 per million input and output tokens. Returns its name."""
        self.script = self.mock_server.create_script(*replies)
        entry = DEFAULT_MODEL_ENTRY | fields
        self.model = self.admin.request_json(
            "models/", name=make_unique_name("model"), base_url=self.script.url, **entry
        )
        return self.model["name"]

    def create_agent(self, *replies, model=None, code=None, extra_files=(), **config):
        """Publish an agent on a new scripted model, whose fields `model` overrides. Returns the agent's name.

        `code` becomes app.py. If it contains "def chat", the agent is a Python agent with that entry point.
        """
        model_name = self.add_model(*replies, **(model or {}))
        defaults = {"name": make_unique_name("agent"), "tools": list(DEFAULT_TOOLS), "interactive": False}
        if "model_function" not in config:
            defaults["model"] = model_name
        if code and "def chat" in code:
            defaults |= {"kind": "python", "entry": "app:chat", "interactive": True}
        config = defaults | config
        files = {"config.yaml": yaml.safe_dump(config)}
        if code:
            files["app.py"] = dedent(code)
        files.update(extra_files)
        return self.owner.request_json("agents/", name=config["name"], files=files)["name"]

    def create_workflow(self, code, *nodes, replies=(), name=None, extra_files=(), **config):
        """Publish a workflow and return its name. A node without an agent runs the function of its name in `code`."""
        node_configs = [node if "agent" in node else {"run": f"nodes:{node['name']}", **node} for node in nodes]
        config = {"name": name or make_unique_name("flow"), "kind": "workflow", "nodes": node_configs, **config}
        if replies:
            config["model"] = self.add_model(*replies)
        files = {"config.yaml": yaml.safe_dump(config, sort_keys=False), "nodes.py": dedent(code)}
        files.update(extra_files)
        return self.owner.request_json("agents/", files=files)["name"]

    def push_example(self, name, *replies, **config):
        """Push examples/`name` as a member, on a new scripted model. Returns the agent's name."""
        files = agent_directory.read_agent_files(ROOT / "examples" / name)
        config = {**yaml.safe_load(files["config.yaml"]), "model": self.add_model(*replies), **config}
        return self.owner.request_json("agents/", files={**files, "config.yaml": yaml.safe_dump(config)})["name"]

    def start_run(self, *replies, goal="Go.", files=None, mode="agent", **config):
        """Create an agent with `create_agent`, and start a run of it as `owner`."""
        agent = self.create_agent(*replies, **config)
        return self.owner.start_run(agent, goal, files, mode=mode)

    def run_agent(self, *replies, **options):
        """Call `start_run` and wait until the run has ended."""
        return self.start_run(*replies, **options).wait_until_ended()

    def set_grants(self, agent, **grants):
        self.admin.request_json(f"agents/{agent}/grants/", project=self.project.name, **grants)

    def set_secret(self, agent, name, value):
        self.admin.request_json(f"agents/{agent}/secrets/", project=self.project.name, name=name, value=value)

    def set_wallet_limit(self, wallet, limit_usd):
        self.admin.request_json(f"wallets/{wallet.pk}/", "PATCH", limit_usd=limit_usd)


def decide_approval(client, approval, decision="approve", **fields):
    """Return the response, without checking its status."""
    return client.post(f"approvals/{approval['id']}/", json={"decision": decision, **fields})


def make_node(name, *outputs, **options):
    """Build a node's config. An option that is not a `NodeConfig` field is an input, such as `x="a.out"`."""
    fields = {key: value for key, value in options.items() if key in NodeConfig.model_fields}
    inputs = {key: value for key, value in options.items() if key not in fields}
    node = {"name": name, "inputs": inputs}
    if outputs:
        node["outputs"] = list(outputs)
    return node | fields
