"""Invitations, sign-in, password resets, two-factor authentication and revocation."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from playwright.sync_api import expect

from runsite.accounts.models import AuditEntry, Role, User
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Latch, Reply
from tests.support.scenarios.invitations import create_invitation_url

PASSWORD = "correct horse battery"


def sign_in(page, name, password=PASSWORD):
    page.context.clear_cookies()
    page.goto("/login/")
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def assert_signed_in_as(page, name):
    expect(page.locator("#sidebar form a")).to_have_text(name)


def set_owner_password(tenant):
    user = tenant.owner.user
    user.set_password(PASSWORD)
    user.save()
    return user


def sign_in_with_oidc(page, mail_and_oidc, subject, **claims):
    httpx2.put(f"{mail_and_oidc.issuer}/users/{subject}", json=claims, trust_env=False).raise_for_status()
    page.route(re.compile("^https:"), lambda route: route.abort())  # The provider's page links to a style sheet.
    page.get_by_role("button", name="Single sign-on").click()
    page.locator("input[name=sub]").fill(subject)
    page.get_by_role("button", name="Authorize", exact=True).click()


def test_admin_creates_project_invites_member_sets_role_and_removes_member(tenant, open_page):
    admin = tenant.create_user(admin=True)
    name = make_unique_name("new")
    project = make_unique_name("lab")
    page = open_page(admin.create_login_url(), "/projects/")
    page.get_by_label("The new project's name").fill(project)
    page.get_by_role("button", name="Make a project").click()
    page.get_by_role("button", name="Make a link").click()
    link = page.locator("#secret").inner_text()
    guest = open_page(link)
    for label, value in (("Username", name), ("Password", PASSWORD), ("Password confirmation", PASSWORD)):
        guest.get_by_label(label, exact=True).fill(value)
    guest.get_by_role("button", name="Make my account").click()
    assert_signed_in_as(guest, name)
    assert httpx2.get(link, trust_env=False).status_code == 404
    page.reload()
    page.get_by_label(f"The role of {name}").select_option("Viewer")
    expect(page.locator(".notice")).to_contain_text("as viewer")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label(f"Remove {name}").click()
    expect(page.locator(".notice")).to_contain_text("Removed")
    assert guest.request.get(f"/projects/{project}/").status == 404
    page.get_by_role("link", name="Audit log").click()
    actions = ["removed the member", "set the role of", "accepted an invitation", "invited", "made the project"]
    expect(page.locator(".listing li")).to_contain_text(actions)


def test_signup_requires_invitation(tenant, open_page, mail_and_oidc):
    page = open_page(f"{tenant.url}/accounts/signup/")
    user_count = User.objects.count()
    expect(page.locator("h1")).to_have_text("You need an invitation")
    address = f"{make_unique_name('a')}@example.com"
    User.objects.filter(pk=tenant.owner.user.pk).update(email=address)
    for claims in (
        {"email": address, "email_verified": True},
        {"email": "a@staff.example.com", "email_verified": False},
    ):
        page.goto("/login/")
        sign_in_with_oidc(page, mail_and_oidc, make_unique_name("stranger"), **claims)
        expect(page.locator("h1")).to_have_text("You need an invitation")
    assert User.objects.count() == user_count


def test_sso_admits_invited_users_and_allowed_domain_and_links_existing_account(tenant, open_page, mail_and_oidc):
    name = make_unique_name("guest")
    subject = make_unique_name("subject")
    page = open_page(create_invitation_url(tenant, Role.VIEWER))
    sign_in_with_oidc(page, mail_and_oidc, subject, preferred_username=name)
    assert_signed_in_as(page, name)
    assert tenant.project.memberships.get(user__username=name).role == Role.VIEWER
    page = open_page(f"{tenant.url}/login/")
    sign_in_with_oidc(
        page,
        mail_and_oidc,
        make_unique_name("s"),
        email=f"{name}@staff.example.com",
        email_verified=True,
        preferred_username=f"{name}-2",
    )
    expect(page.locator(".lead")).to_have_text("You are not in a project yet")
    own_subject = make_unique_name("own")
    sign_in_with_oidc(open_page(tenant.owner.create_login_url(), "/accounts/3rdparty/"), mail_and_oidc, own_subject)
    page = open_page(f"{tenant.url}/login/")
    sign_in_with_oidc(page, mail_and_oidc, own_subject)
    assert_signed_in_as(page, tenant.owner.user.username)


def test_sign_in_throttling_also_blocks_correct_password(tenant, open_page):
    user = set_owner_password(tenant)
    page = open_page(f"{tenant.url}/login/")
    for password in ["wrong"] * 5 + [PASSWORD]:
        sign_in(page, user.username, password)
    expect(page.locator(".error-message")).to_contain_text("Too many failed")


def test_password_can_be_changed_and_reset_by_email(tenant, open_page, mail_and_oidc):
    user = set_owner_password(tenant)
    address = f"{user}@example.com"
    EmailAddress.objects.create(user=user, email=address, verified=True, primary=True)
    page = open_page(tenant.owner.create_login_url(), "/accounts/")
    page.get_by_role("link", name="Password").click()
    for field, value in (
        ("oldpassword", PASSWORD),
        ("password1", "a second long one"),
        ("password2", "a second long one"),
    ):
        page.locator(f"[name={field}]").fill(value)
    page.get_by_role("button", name="Change Password").click()
    expect(page.locator(".notice")).to_contain_text("changed")
    other_page = open_page(f"{tenant.url}/login/")
    other_page.get_by_role("link", name="Forgot your password?").click()
    other_page.get_by_label("Email").fill(address)
    other_page.get_by_role("button", name="Reset").click()
    link = re.search(r"http\S+", mail_and_oidc.wait_for_email(address, "Password Reset").get_content())[0]
    other_page.goto(link)
    for field in ("password1", "password2"):
        other_page.locator(f"[name={field}]").fill("a third long one")
    other_page.get_by_role("button", name="Change Password").click()
    sign_in(other_page, user.username, "a third long one")
    assert_signed_in_as(other_page, user.username)
    expect(page.locator("#offline")).to_be_visible()
    expect(open_page(link).locator("h1")).to_have_text("Bad Token")
    assert AuditEntry.objects.filter(user=user, action__contains="password").count() == 2


def test_second_factor_is_required_after_password_or_link_and_stored_encrypted(tenant, open_page):
    user = set_owner_password(tenant)
    page = open_page(f"{tenant.url}/login/")
    sign_in(page, user.username)
    page.goto("/accounts/2fa/totp/activate/")
    secret = page.locator("#authenticator_secret").input_value()

    def submit_code(code):
        page.locator("[name=code]").fill(code)
        page.locator("button.primary").click()

    submit_code(format_hotp_value(hotp_value(secret, int(time.time()) // 30)))
    recovery_codes = page.locator("textarea").input_value().split()
    assert secret not in str(list(Authenticator.objects.filter(user=user).values("data")))
    sign_in(page, user.username)
    submit_code("000000")
    expect(page.locator(".error-message")).to_contain_text("Incorrect code")
    assert page.request.get("/runs/", max_redirects=0).status == 302
    submit_code(format_hotp_value(hotp_value(secret, int(time.time()) // 30 + 1)))
    assert_signed_in_as(page, user.username)
    page.context.clear_cookies()
    page.goto(tenant.owner.create_login_url())
    submit_code(recovery_codes[0])
    assert_signed_in_as(page, user.username)


def test_revoking_access_closes_open_sockets_and_long_polls(tenant, open_page):
    latch = Latch()
    run = tenant.start_run(Reply("Hi.", latch=latch))
    removed_member = tenant.create_user()
    signed_out_member = tenant.create_user()
    pages = [
        open_page(client.create_login_url(), f"/runs/{run.ref}/") for client in (removed_member, signed_out_member)
    ]
    for page in pages:
        expect(page.locator("body[data-live]")).to_have_count(1)
    latch.wait_for_requests()
    with ThreadPoolExecutor() as executor:
        long_poll = executor.submit(signed_out_member.get, f"{run.path}events/?after={run.refresh().seq}&wait=200")
        tenant.create_user(Role.ADMIN).create_page_client().post(
            f"/projects/{tenant.project}/members/{removed_member.user.memberships.get().pk}/", data={"remove": 1}
        )
        other_page = pages[1].context.new_page()
        other_page.goto("/tokens/")
        other_page.get_by_role("button", name="Revoke").click()
        other_page.get_by_role("button", name="Sign out").click()
        for page in pages:
            expect(page.locator("#offline")).to_contain_text("no longer updates")
        assert long_poll.result(30).status_code == 401
    latch.release()
