"""Agents served from local code, and trust when the sandbox is disabled."""

import subprocess
import sys
import venv

from playwright.sync_api import expect

from tests.support.clients import ApiClient
from tests.support.scenarios.sandbox import ECHO_AGENT_CODE
from tests.support.server import ROOT, Server


def test_local_code_uses_its_own_environment_and_pushed_code_needs_trust_without_sandbox(tmp_path, open_page):
    environment = tmp_path / "own"
    venv.create(environment)
    (next(environment.glob("lib/*/site-packages")) / "mine.py").write_text("WORD = 'own'")
    directory = tmp_path / "code"
    directory.mkdir()
    (directory / "agents.py").write_text("def shout(text: str): return text.upper()\nregistry = [shout]")
    (directory / "app.py").write_text(
        "import importlib.util, os, mine\n"
        "def chat(message, session):\n"
        "    kept = [name for name in ('MY_SETTING', 'RUNSITE_DATA', 'ANTHROPIC_API_KEY') if name in os.environ]\n"
        "    return f\"{session.call('shout', text=mine.WORD)} {kept} {importlib.util.find_spec('django')}\""
    )
    options = ["--agent", "app:chat", "--tools", "agents:registry", "--python", str(environment), "--max-steps", "3"]
    settings = {"MY_SETTING": "1", "ANTHROPIC_API_KEY": "sk-made-up", "RUNSITE_SANDBOX": "off"}
    command = [sys.executable, "-P", "-m", "runsite"]
    with Server(tmp_path / "data", *options, command=command, cwd=directory, **settings) as server:
        admin = ApiClient(server.url, server.token)
        run = admin.start_run("app").wait_until_ended()
        assert run.answer == "OWN ['MY_SETTING'] None"
        assert run.limits["steps"] == 3
        assert "  app.py\n" in admin.request_json("agents/app/")["files"]["sources.sha256"]
        files = {"config.yaml": "{name: pushed, kind: python, entry: 'app:chat'}", "app.py": ECHO_AGENT_CODE}
        untrusted = admin.start_run(admin.request_json("agents/", files=files)["name"], "Hi.").wait_until_ended()
        assert untrusted.status == "failed"
        page = open_page(server.login_url, f"/runs/{untrusted.ref}/")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Trust and continue").click()
        expect(page.locator(".outcome")).to_have_text("Hi.")
        # The pages are open before the run fails, as they are for a user who starts it there.
        admin.request_json("agents/", files=files | {"config.yaml": files["config.yaml"].replace("pushed", "chatty")})
        worker = server.get_child("Worker 1")
        worker.suspend()
        try:
            turn = admin.start_run("chatty", "Hello.", mode="chat")
            page.goto(f"/runs/{turn.ref}/")
            chat_page = page.context.new_page()
            chat_page.goto(f"/chats/{turn.conversation}/")
        finally:
            worker.resume()
        expect(page.get_by_role("button", name="Trust and continue")).to_be_visible()
        chat_page.once("dialog", lambda dialog: dialog.accept())
        chat_page.get_by_role("button", name="Trust and continue").click()
        expect(chat_page.locator(".answer .prose")).to_have_text("Hello.")
        expect(page.get_by_role("button", name="Trust and continue")).to_have_count(0)
        script = (
            "from runsite.accounts import credentials, models as m; user = m.User.objects.create_user('member');"
            "m.Project.objects.get().memberships.create(user=user); print(credentials.create_token(user, 't'))"
        )
        shell_command = [sys.executable, "manage.py", "shell", "-v0", "-c", script]
        token = subprocess.check_output(shell_command, cwd=ROOT, env={"RUNSITE_DATA": str(server.data)})
        member = ApiClient(server.url, token.decode().strip())
        rejected = member.start_run(member.request_json("agents/", files=files)["name"]).wait_until_ended()
        assert rejected.status == "failed"
        assert "trust revision 2" in rejected.reason
        arguments = rejected.reason.rpartition("`runsite ")[2].removesuffix("`.").split()
        subprocess.run([*command, *arguments], env={"RUNSITE_DATA": str(server.data)}, check=True)
        assert member.start_run("pushed", "Again.").wait_until_ended().answer == "Again."


def test_script_serves_itself_and_invalid_entry_point_fails_at_startup(tmp_path):
    server = Server(tmp_path / "data")
    (tmp_path / "bot.py").write_text(
        f"from runsite.sdk import serve\n{ECHO_AGENT_CODE}\n"
        f"serve(agent=chat, data={str(server.data)!r}, port={server.port}, no_browser=True)"
    )
    failed_start = subprocess.run(
        [*server.command, "--agent", "bot:chta", "--folder", tmp_path],
        env=server.environment,
        capture_output=True,
        text=True,
    )
    assert failed_start.returncode == 2
    assert "Module bot has no chta." in failed_start.stderr
    server.command = [sys.executable, tmp_path / "bot.py"]
    with server:
        run = ApiClient(server.url, server.token).start_run("bot", "Hello.", mode="chat").wait_until_ended()
        assert run.answer == "Hello."
