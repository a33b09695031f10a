"""Webhook signatures, retries and delivery status."""

import base64
import hmac
import json
import re

from django.db.models.functions import Now

from runs.models import Delivery
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Latch, Reply
from tests.support.scenarios.notifications import INJECTION_TEXT
from tests.support.waiting import wait_until


def create_webhook(client, url, **fields):
    response = client.create_page_client().post(
        "/notices/webhooks/", data={"url": url, "format": "json", "kinds": ["ended"], **fields}
    )
    return re.search(r"whsec_[^<]+", response.text)[0] if response.is_success else response


def test_webhook_is_signed_and_retried_until_accepted(tenant, mock_server):
    path = f"/hook/{make_unique_name('secret')}"
    secret = create_webhook(tenant.owner, mock_server.add_page(status=500, path=path))
    run = tenant.run_agent(Reply("Done."))
    deliveries = Delivery.objects.filter(notification__run=run.id)
    wait_until(lambda: deliveries.filter(error="It answered 500."))
    webhook_id = mock_server.last_requests[path][1]["webhook-id"]
    page = tenant.owner.create_page_client().get("/notices/").text
    assert "It will be tried again" in page
    assert path not in page
    assert secret not in page
    mock_server.add_page(path=path)
    deliveries.update(due_at=Now())
    wait_until(lambda: deliveries.filter(error="", due_at=None))
    _, headers, body = mock_server.last_requests[path]
    signature = hmac.digest(
        base64.b64decode(secret[6:]), f"{webhook_id}.{headers['webhook-timestamp']}.".encode() + body, "sha256"
    )
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"
    assert json.loads(body)["data"] == {
        "run": run.ref,
        "status": "completed",
        "url": run.url,
        "text": "“Go.” ended: completed.",
    }


def test_slack_text_is_escaped_and_removed_member_gets_no_delivery(tenant, mock_server):
    path = f"/hook/{make_unique_name('slack')}"
    create_webhook(tenant.owner, mock_server.add_page(path=path), format="slack")
    tenant.run_agent(Reply("Done."), goal=INJECTION_TEXT)
    wait_until(lambda: mock_server.request_counts[path])
    assert json.loads(mock_server.last_requests[path][2])["text"].startswith("“&lt;!channel&gt; &lt;b&gt;&amp; Bcc")
    latch = Latch()
    run = tenant.start_run(Reply("Done.", latch=latch))
    tenant.owner.user.memberships.all().delete()
    latch.release()
    wait_until(lambda: Delivery.objects.filter(notification__run=run.id, due_at=None))
    assert mock_server.request_counts[path] == 1
    assert "was delivered" not in tenant.owner.create_page_client().get("/notices/").text


def test_webhook_is_shown_as_delivered_only_after_response(tenant, mock_server):
    latch = mock_server.create_latch()
    client = tenant.owner.create_page_client()
    create_webhook(tenant.owner, latch.url)
    tenant.run_agent(Reply("Done."))
    latch.wait_for_requests()
    page = client.get("/notices/").text
    assert "no response yet" in page
    assert "was delivered" not in page
    latch.release()
    wait_until(lambda: "the last was delivered" in client.get("/notices/").text)


def test_duplicate_webhook_is_rejected(tenant, mock_server):
    url = mock_server.add_page()
    create_webhook(tenant.owner, url)
    assert "already have a webhook" in create_webhook(tenant.owner, url, kinds=["needs", "ended"]).text
    assert create_webhook(tenant.owner, url, kinds=["needs"]).startswith("whsec_")
    assert tenant.owner.user.webhooks.count() == 2


def test_webhook_url_cannot_be_private_address(tenant):
    assert "private address" in create_webhook(tenant.owner, f"{tenant.url}/healthz").text
    assert [create_webhook(tenant.owner, url).status_code for url in ("ftp://a", "http://[", "")] == [400] * 3
