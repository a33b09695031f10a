"""Running, pushing and pulling an agent directory."""

import pytest

from tests.support.clients import RunClient
from tests.support.mocks.http_server import Reply


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_directory_runs_as_draft_and_only_push_publishes(tenant, shell):
    name = tenant.create_agent(Reply("Ok."), instructions="Old.")
    shell("pull", name, "mine")
    config = shell.directory / "mine/config.yaml"
    config.write_text(config.read_text().replace("Old.", "New."))
    draft_runs = [shell.run_json("run", "mine", "Go.") for _ in range(2)]
    assert [(run["revision"], run["draft"]) for run in draft_runs] == [(2, True)] * 2
    RunClient(tenant.owner, draft_runs[0]).api.send_message(draft_runs[0]["conversation"], "And?").wait_until_ended()
    shell("run", name, "Go.")
    assert [body["messages"][0]["content"] for body in tenant.script.requests] == ["New."] * 3 + ["Old."]
    assert "--force" in shell.run_rejected("pull", name, "mine")
    assert "New." in config.read_text()
    assert "revision 2" in shell("push", "mine").stdout_text
    assert tenant.owner.start_run(name).revision == 2
    shell("push", name, "--revision", 1)
    (shell.directory / "mine/notes.md").touch()
    assert "also has notes.md" in shell("pull", name, "mine", "--force").stderr_text
    assert "Old." in config.read_text()
    assert shell("agents", name).stdout_text.splitlines()[1].split()[:2] == ["3", "published"]


def test_draft_only_agent_is_hidden_from_project(tenant, shell):
    write_files(shell.directory, {"trial/config.yaml": "model: demo"})
    run = shell.run_json("run", "trial", "Hello.")
    assert run["agent"] == "trial"
    assert "trial" not in shell("agents").stdout_text
    member = tenant.create_user()
    assert member.post("runs/", json={"agent": "trial", "goal": "Go."}).status_code == 404
    conversation = member.request_json(f"runs/{run['id']}/follow-up/", "POST")["conversation"]
    assert member.send_message(conversation, "And?").wait_until_ended().answer


def test_ignored_and_env_files_are_not_pushed(tenant, shell):
    pushed_files = {
        "config.yaml": "name: tidy",
        ".gitignore": "*.log\r\n!.env\r\nout/",
        "a/.gitignore": "!keep.log",
        "a/keep.log": "x",
    }
    ignored_paths = [
        ".env",
        "a/.env.local",
        "prod.env",
        "run.log",
        "out/x",
        "__pycache__/a.pyc",
        "env/pyvenv.cfg",
        "secret.pem",
    ]
    write_files(shell.directory, {".git/HEAD": "", ".gitignore": "*.pem"})
    write_files(shell.directory / "tidy", pushed_files | dict.fromkeys(ignored_paths, b"\xff\0"))
    shell("push", "tidy")
    assert tenant.owner.request_json("agents/tidy/")["files"] == pushed_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_is_decoded_in_any_encoding(tenant, shell, encoding):
    write_files(shell.directory, {"config.yaml": "name: saved\r\ndescription: Größe\r\n".encode(encoding)})
    shell("push")
    assert "Größe" in shell("agents").stdout_text


def test_push_errors_name_the_file_or_line(shell):
    write_files(shell.directory, {"config.yaml": "name: odd\ntols: []", "logo.png": b"\x89PNG\0"})
    (shell.directory / "link").symlink_to(shell.directory / "config.yaml")
    assert "link is a link" in shell.run_rejected("push")
    write_files(shell.directory, {".runsiteignore": "link"})
    assert "line 2: Unknown key `tols`. Did you mean `tools`?" in shell.run_rejected("run", ".", "Go.")


def test_binary_files_round_trip_unchanged(shell):
    files = {"config.yaml": b"name: exact", "logo.png": b"\x89PNG\0", "old.csv": "Größe\r\n".encode("cp1252")}
    write_files(shell.directory / "sent", files)
    shell("push", "sent")
    shell("pull", "exact")
    assert {path.name: path.read_bytes() for path in (shell.directory / "exact").iterdir()} == files
