"""A local SMTP server and a local OpenID Connect provider."""

from contextlib import contextmanager
from email import message_from_bytes, policy
from operator import attrgetter
from unittest import mock

from aiosmtpd.controller import Controller
from authlib.oauth2 import OAuth2Request
from oidc_provider_mock import run_server_in_thread

from tests.support.server import find_free_port
from tests.support.waiting import wait_until


def patch_authlib_request():
    """oidc-provider-mock 0.4.8 reads two request attributes that authlib 1.10 has only on `request.payload`."""
    aliases = {name: property(attrgetter(f"payload.{name}")) for name in ("redirect_uri", "data")}
    return mock.patch.multiple(OAuth2Request, create=True, **aliases)


class MailAndOidcServers:
    def __init__(self):
        self.emails = []
        self.rejected_recipients = set()

    async def handle_DATA(self, server, session, envelope):
        if self.rejected_recipients.intersection(envelope.rcpt_tos):
            return "451 Temporary failure"
        self.emails.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def wait_for_email(self, recipient, subject_text):
        """Return the first email to `recipient` whose subject contains `subject_text`."""

        def find_emails():
            return [
                email
                for recipients, email in self.emails
                if recipients == [recipient] and subject_text in email["Subject"]
            ]

        return wait_until(find_emails)[0]

    @contextmanager
    def serve(self):
        smtp_server = Controller(self, hostname="127.0.0.1", port=find_free_port())
        smtp_server.start()
        with patch_authlib_request(), run_server_in_thread() as provider:
            self.issuer = f"http://127.0.0.1:{provider.server_port}"
            self.environment = {
                "RUNSITE_SMTP_URL": f"smtp+plain://127.0.0.1:{smtp_server.port}",
                "RUNSITE_EMAIL_FROM": "runsite@example.com",
                "RUNSITE_OIDC_ISSUER": self.issuer,
                "RUNSITE_OIDC_CLIENT_ID": "runsite",
                "RUNSITE_OIDC_CLIENT_SECRET": "the-clients-secret",
                "RUNSITE_OIDC_DOMAINS": "staff.example.com",
            }
            yield self
        smtp_server.stop()
