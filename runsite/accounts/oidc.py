"""The OpenID Connect provider: which email addresses it verifies, and how its failures are reported."""

import logging
from typing import Any

from allauth.account.models import EmailAddress
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider

from runsite.lib.errors import ServiceUnavailableError

# The views that call the provider. allauth lets a malformed response escape from them as one of these errors.
PROVIDER_VIEW_NAMES = ("openid_connect_login", "openid_connect_callback", "openid_connect_logout")
RESPONSE_ERRORS = (OSError, LookupError, TypeError, ValueError, AttributeError)
logger = logging.getLogger(__name__)


class OidcProvider(OpenIDConnectProvider):
    package = OpenIDConnectProvider.get_package()  # Where allauth looks for the URLs.

    def extract_email_addresses(self, data: dict[str, Any]) -> list[EmailAddress]:
        """allauth reads only the UserInfo response, where Microsoft Entra never marks an address as verified."""
        addresses: list[EmailAddress] = super().extract_email_addresses(data)
        if any(address.verified for address in addresses):
            return addresses
        email = get_verified_email(data.get("id_token", {}))
        return [EmailAddress(email=email, verified=True, primary=True)] if email else addresses

    def extract_common_fields(self, data: dict[str, Any]) -> dict[str, Any]:
        addresses = self.extract_email_addresses(data)
        return super().extract_common_fields(data) | {"email": addresses[0].email if addresses else None}


def get_verified_email(claims: dict[str, Any]) -> str | None:
    """Return the `email` claim of an ID token if the token also verifies it.

    Microsoft Entra omits `email_verified`, and a tenant can set `email` to any address. Its optional claim `xms_edov`
    is true if the owner of the address's domain has been verified.
    """
    is_verified = claims.get("email_verified", claims.get("xms_edov"))
    return claims.get("email") if str(is_verified).lower() in ("true", "1") else None


def report_provider_error(error: Exception) -> ServiceUnavailableError:
    """Log `error`, and return the error to show, which omits details that only the operator should read."""
    logger.error("Single sign-on failed: %s", error, exc_info=error)
    return ServiceUnavailableError(
        "Single sign-on failed: the identity provider is unreachable or sent an invalid response. Try again, or sign "
        "in another way. The operator can check RUNSITE_OIDC_ISSUER, the client credentials and the server's log."
    )
