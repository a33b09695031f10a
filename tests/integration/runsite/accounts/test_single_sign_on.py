"""Sign-up through Microsoft Entra's claims, and failures of the identity provider."""

import json

import httpx2
import pytest
from allauth.account.models import EmailAddress

from runsite.accounts.oidc import OidcProvider
from tests.support.clients import make_unique_name
from tests.support.scenarios.invitations import create_invitation_url
from tests.support.server import find_free_port

LOGIN_PATH = "/accounts/oidc/sso/login/"
TENANT_ID = "aaaabbbb-0000-cccc-1111-dddd2222eeee"


def create_client(url, first_path="/login/"):
    client = httpx2.Client(base_url=url, trust_env=False, follow_redirects=True, timeout=60)
    client.get(first_path)
    client.headers["X-CSRFToken"] = client.cookies["runsite_csrf"]
    return client


def sign_in_with_claims(client, mail_and_oidc, **claims):
    subject = make_unique_name("subject")
    client.put(f"{mail_and_oidc.issuer}/users/{subject}", json=claims).raise_for_status()
    return client.post(client.post(LOGIN_PATH).url, data={"sub": subject})


@pytest.mark.parametrize(
    ("domain", "claims", "expected_text"),
    [
        ("staff.example.com", {"xms_edov": True}, "You are not in a project yet"),
        ("staff.example.com", {"xms_edov": False}, "Microsoft Entra did not verify"),
        ("staff.example.com", {}, "xms_edov"),
        ("example.com", {"xms_edov": True}, "You need an invitation"),
    ],
)
def test_entra_admits_allowed_domain_only_with_verified_domain_owner(
    tenant, mail_and_oidc, domain, claims, expected_text
):
    email = f"{make_unique_name('user')}@{domain}"
    response = sign_in_with_claims(create_client(tenant.url), mail_and_oidc, email=email, tid=TENANT_ID, **claims)
    assert expected_text in response.text
    assert EmailAddress.objects.filter(email=email, verified=True).exists() == (response.url.path == "/")


def test_id_token_verifies_only_its_own_address():
    data = {"userinfo": {"email": "a@staff.example.com"}, "id_token": {"email": "b@example.com", "xms_edov": True}}
    addresses = OidcProvider.__new__(OidcProvider).extract_email_addresses(data)
    assert [(address.email, address.verified) for address in addresses] == [("b@example.com", True)]


def test_signup_completes_when_confirmation_email_fails(tenant, mail_and_oidc):
    email = f"{make_unique_name('user')}@example.com"
    mail_and_oidc.rejected_recipients.add(email)
    response = sign_in_with_claims(create_client(tenant.url, create_invitation_url(tenant)), mail_and_oidc, email=email)
    assert response.url.path == "/"
    assert "The email was not sent" in response.text


def test_mail_server_and_identity_provider_failures_are_reported(server, mock_server):
    issuer_path = f"/{make_unique_name('issuer')}"
    discovery_path = f"{issuer_path}/.well-known/openid-configuration"
    environment = {
        "RUNSITE_OIDC_ISSUER": mock_server.url + issuer_path,
        "RUNSITE_SMTP_URL": f"smtp+plain://127.0.0.1:{find_free_port()}",
    }
    with server.run_extra_web(**environment) as url:
        client = create_client(url)
        reset = client.post("/accounts/password/reset/", data={"email": f"{make_unique_name('unknown')}@example.com"})
        assert reset.status_code == 503
        assert "mail server is unreachable" in reset.text

        responses = []
        for status, body in ((500, b""), (200, b"<html>"), (200, b"{}"), (200, b"[]")):
            mock_server.add_page(body, status, discovery_path)
            responses.append(client.post(LOGIN_PATH))

        endpoints = {"authorization_endpoint": mock_server.url, "token_endpoint": mock_server.add_page(status=500)}
        mock_server.add_page(json.dumps(endpoints).encode(), path=discovery_path)
        state = httpx2.URL(client.post(LOGIN_PATH, follow_redirects=False).headers["Location"]).params["state"]
        responses.append(client.get(f"{LOGIN_PATH}callback/", params={"code": "code", "state": state}))
    assert [response.status_code for response in responses] == [503] * 5
    assert all("identity provider is unreachable" in response.text for response in responses)
