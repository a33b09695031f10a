"""Authentication by API token."""

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from runsite.accounts.credentials import get_token_user
from runsite.accounts.models import User
from runsite.accounts.rate_limits import check_rate_limit


class BearerAuthentication(TokenAuthentication):
    """Authenticates `Authorization: Bearer TOKEN`, and applies the rate limit to valid and invalid tokens alike."""

    keyword = "Bearer"

    def authenticate(self, request: Request) -> tuple[User, None] | None:
        credentials = None
        try:
            credentials = super().authenticate(request)
        finally:
            check_rate_limit(request, credentials[0].pk if credentials else None)
        return credentials

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        user = get_token_user(key)
        if user is None:
            raise AuthenticationFailed("This token is unknown, expired or revoked. Make a new one under API tokens.")
        return user, None


class BearerScheme(OpenApiAuthenticationExtension):
    """Describes `BearerAuthentication` in the OpenAPI schema."""

    target_class = BearerAuthentication
    name = "token"
    priority = 1

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
