"""Server-side deduplication of form submissions."""

import re
from concurrent.futures import ThreadPoolExecutor

from runs.models import FormRequest
from runsite.middleware import idempotency
from tests.support.mocks.http_server import Reply

HTMX_HEADERS = {"HX-Request": "true", "Idempotency-Key": "key"}


def fill_token_form(client):
    csrf_token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get("/tokens/").text)[1]
    return {"csrfmiddlewaretoken": csrf_token, "name": "script"}


def test_concurrent_duplicate_forms_create_one_token_and_response_is_encrypted(tenant):
    client = tenant.owner.create_page_client()
    form = fill_token_form(client)
    with ThreadPoolExecutor() as executor:
        responses = list(executor.map(lambda _: client.post("/tokens/", data=form), range(4)))
    (secret,) = {re.search('id="secret">([^<]+)', response.text)[1] for response in responses}
    assert tenant.owner.user.tokens.filter(name="script").count() == 1
    assert not any(secret.encode() in bytes(row.encrypted_response or b"") for row in FormRequest.objects.all())
    client.post("/tokens/", data=fill_token_form(client))
    assert tenant.owner.user.tokens.filter(name="script").count() == 2


def test_idempotency_key_is_scoped_to_user_fields_and_files(tenant):
    form = {"agent": f"{tenant.project}/{tenant.create_agent(Reply('Done.'))}", "text": "Go."}
    owner = tenant.owner.create_page_client()
    member = tenant.create_user().create_page_client()

    def start_chat(client, content=b"a", **changes):
        files = {"files": ("a.txt", content)}
        return client.post("/chats/new/", data=form | changes, files=files, headers=HTMX_HEADERS).headers["HX-Redirect"]

    first_url = start_chat(owner)
    assert start_chat(owner) == first_url
    assert len({first_url, start_chat(member), start_chat(owner, b"b"), start_chat(owner, text="Other.")}) == 4
    assert tenant.owner.user.runs.earliest("pk").artifacts.get().size == 1


def test_rejected_request_is_not_replayed(tenant):
    client = tenant.owner.create_page_client()
    form = {"agent": f"{tenant.project}/late", "text": "Go."}
    assert client.post("/chats/new/", data=form, headers=HTMX_HEADERS).status_code == 404
    tenant.create_agent(Reply("Done."), name="late")
    assert client.post("/chats/new/", data=form, headers=HTMX_HEADERS).status_code == 200


def test_abandoned_request_is_reported_once_and_can_be_retried(tenant):
    client = tenant.owner.create_page_client()
    form = fill_token_form(client)
    client.post("/tokens/", data=form)
    row = FormRequest.objects.latest("created_at")
    row.encrypted_response = None
    row.created_at = row.created_at - 2 * idempotency.ABANDONED_AFTER
    row.save()
    assert "may have taken effect" in client.post("/tokens/", data=form).text
    assert client.post("/tokens/", data=form).status_code == 200
