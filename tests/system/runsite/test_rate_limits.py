"""Per-user request rate limits."""

import httpx2

from tests.support.waiting import wait_until


def request_until_limited(client, url):
    """Return the first 429 response."""

    def send_request():
        response = client.get(url)
        return response if response.status_code == 429 else None

    return wait_until(send_request)


def test_rate_limit_applies_to_each_user_separately(tenant, server):
    with server.run_extra_web(RUNSITE_REQUESTS_PER_MINUTE="18") as url:
        for client, path in (
            (tenant.owner, "api/v1/me/"),
            (tenant.create_user().create_page_client(), "runs/"),
            (httpx2.Client(trust_env=False), "api/v1/me/"),
        ):
            assert client.get(f"{url}/{path}").status_code != 429
            rejected = request_until_limited(client, f"{url}/{path}")
            assert "more than 3 requests in 10 s" in rejected.text
            assert rejected.headers["Retry-After"] == "10"
