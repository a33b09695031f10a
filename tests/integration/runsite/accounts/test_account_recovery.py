"""Password resets, and failures of the mail server."""

import re

import httpx2
import pytest
from allauth.account.models import EmailAddress

from runsite.accounts.models import User

NEW_PASSWORD = {"password1": "correct horse battery", "password2": "correct horse battery"}
RESET_PATH = "/accounts/password/reset/"


@pytest.fixture
def anonymous_client(tenant):
    with httpx2.Client(base_url=tenant.url, trust_env=False, follow_redirects=True, timeout=60) as client:
        client.get("/login/")
        client.headers["X-CSRFToken"] = client.cookies["runsite_csrf"]
        yield client


def create_verified_address(user):
    return EmailAddress.objects.create(user=user, email=f"{user}@example.com", verified=True, primary=True).email


def get_subjects(mail_and_oidc, email):
    return [message["Subject"] for recipients, message in mail_and_oidc.emails if recipients == [email]]


def test_unconfirmed_address_receives_no_reset_link(tenant, mail_and_oidc, anonymous_client):
    email = f"{tenant.owner.user}@example.com"
    tenant.owner.create_page_client().post("/accounts/email/", data={"email": email, "action_add": ""})
    response = anonymous_client.post(RESET_PATH, data={"email": email})
    assert response.url.path == f"{RESET_PATH}done/"
    assert get_subjects(mail_and_oidc, email) == ["[Runsite] Please Confirm Your Email Address"]


def test_neither_address_receives_reset_link_after_admin_replaces_it(tenant, mail_and_oidc, anonymous_client):
    user = tenant.create_non_member().user
    old_email = create_verified_address(user)
    new_email = f"new-{user}@example.com"
    form = {"username": user.username, "email": new_email, "is_active": "on"}
    form |= {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}
    tenant.create_user(admin=True).create_page_client().post(f"/admin/accounts/user/{user.pk}/change/", data=form)
    assert User.objects.get(pk=user.pk).email == new_email
    for email in (old_email, new_email):
        anonymous_client.post(RESET_PATH, data={"email": email})
        assert get_subjects(mail_and_oidc, email) == []


def test_password_reset_revokes_api_tokens_and_login_links(tenant, mail_and_oidc, anonymous_client):
    email = create_verified_address(tenant.owner.user)
    sign_in_link = tenant.owner.create_login_url()
    anonymous_client.post(RESET_PATH, data={"email": email.upper()})
    reset_link = re.search(r"http\S+", mail_and_oidc.wait_for_email(email, "Password Reset").get_content())[0]
    assert tenant.owner.get("me/").status_code == 200
    anonymous_client.post(anonymous_client.get(reset_link).url, data=NEW_PASSWORD)
    assert tenant.owner.get("me/").status_code == 401
    assert anonymous_client.get(sign_in_link).status_code == 403


def test_password_set_by_admin_revokes_api_tokens(tenant):
    admin = tenant.create_user(admin=True).create_page_client()
    path = f"/admin/accounts/user/{tenant.owner.user.pk}/password/"
    admin.post(path, data={**NEW_PASSWORD, "password2": "a mismatch"})
    assert tenant.owner.get("me/").status_code == 200
    admin.post(path, data=NEW_PASSWORD)
    assert tenant.owner.get("me/").status_code == 401


def test_rejected_reset_email_is_reported(tenant, mail_and_oidc, anonymous_client):
    email = create_verified_address(tenant.owner.user)
    mail_and_oidc.rejected_recipients.add(email)
    response = anonymous_client.post(RESET_PATH, data={"email": email})
    assert response.status_code == 503
    assert "The email was not sent" in response.text


def test_rejected_confirmation_email_is_reported_and_can_be_resent(tenant, mail_and_oidc):
    client = tenant.owner.create_page_client()
    email = f"{tenant.owner.user}@example.com"
    mail_and_oidc.rejected_recipients.add(email)
    page = client.post("/accounts/email/", data={"email": email, "action_add": ""}, follow_redirects=True).text
    assert "The email was not sent" in page
    assert "Confirmation email sent" not in page
    mail_and_oidc.rejected_recipients.remove(email)
    page = client.post("/accounts/email/", data={"email": email, "action_send": ""}, follow_redirects=True).text
    assert f"Confirmation email sent to {email}" in page
    assert len(get_subjects(mail_and_oidc, email)) == 1
