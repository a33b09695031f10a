"""Django settings. Operators configure the server only through environment variables."""

import os
from contextlib import suppress
from logging import getLevelNamesMapping
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from django.utils.csp import CSP
from psycopg.conninfo import conninfo_to_dict

from runsite.lib.data_directory import DataDirectory, get_asset_directory, get_public_url
from runsite.lib.database.connections import ConfiguredConnection
from runsite.lib.errors import InvalidRequestError


def _read_list(name: str) -> list[str]:
    """Read an environment variable whose items are separated by commas or whitespace."""
    return os.environ.get(name, "").replace(",", " ").split()


def _read_integer(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal():
        raise InvalidRequestError(f"{name} must be a whole number, and is {text!r}.")
    return int(text)


def _read_smtp_url() -> SplitResult:
    text = os.environ.get("RUNSITE_SMTP_URL", "").strip()
    with suppress(ValueError):  # An invalid host or port.
        url = urlsplit(text)
        if not text or (url.scheme in ("smtp", "smtps", "smtp+plain") and url.hostname and url.port != 0):
            return url
    raise InvalidRequestError(
        "RUNSITE_SMTP_URL must look like smtp://user:password@host:587, or begin smtps:// or smtp+plain://."
    )


def _read_log_level() -> str:
    level = os.environ.get("RUNSITE_LOG_LEVEL", "").strip().upper() or "WARNING"
    if level not in getLevelNamesMapping():
        raise InvalidRequestError(f"RUNSITE_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR, and is {level!r}.")
    return level


_data_directory = DataDirectory.from_environment()

DEBUG = os.environ.get("RUNSITE_DEBUG") == "1"
SECRET_KEY = _data_directory.get_secret_key()
PUBLIC_URL = get_public_url()
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_read_list("RUNSITE_ALLOWED_HOSTS")]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):  # HTTPS implies a reverse proxy, which sets the X-Forwarded headers.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = True
    CSRF_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$", "^api/"]  # For callers on the server's own machine.
    # Browsers' preload lists require a max-age of at least a year, so 180 days cannot enrol the domain in one.
    SECURE_HSTS_SECONDS = 180 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True
    ALLAUTH_TRUSTED_PROXY_COUNT = 1
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "frame-ancestors": [CSP.NONE],
    "form-action": [CSP.SELF],
}

DATABASE_URL = _data_directory.get_database_url()
REDIS_URL = _data_directory.get_redis_url()
FETCH_ALLOW = [address.lower() for address in _read_list("RUNSITE_FETCH_ALLOW")]
PLUGINS = _read_list("RUNSITE_PLUGINS")
RUNS_PER_WORKER = _read_integer("RUNSITE_RUNS_PER_WORKER", 1200)
HOSTS_PER_WORKER = _read_integer("RUNSITE_HOSTS_PER_WORKER", 64)
SANDBOX = os.environ.get("RUNSITE_SANDBOX", "")
SANDBOX_MEGABYTES = _read_integer("RUNSITE_SANDBOX_MEGABYTES", 2048)
FILE_MEGABYTES = _read_integer("RUNSITE_FILE_MEGABYTES", 10)
CHAT_MEGABYTES = _read_integer("RUNSITE_CHAT_MEGABYTES", 50)
TABLE_MEGABYTES = _read_integer("RUNSITE_TABLE_MEGABYTES", 200)
LEASE_SECONDS = _read_integer("RUNSITE_LEASE_SECONDS", 8)
REQUESTS_PER_MINUTE = _read_integer("RUNSITE_REQUESTS_PER_MINUTE", 6000)
RETENTION_DAYS = min(_read_integer("RUNSITE_RETENTION_DAYS", 0), 365_000)  # More would overflow `datetime`.
METRICS_TOKEN = os.environ.get("RUNSITE_METRICS_TOKEN", "")

INSTALLED_APPS = [
    "runsite.apps.DaphneConfig",
    "runsite.apps.RunsiteConfig",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "runsite.accounts",
    "agents",
    "runs",
    "runs.workflows",
    "runs.studies",
    "runs.evals",
    "chat",
    "runsite.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "runsite.middleware.headers.HtmxSignedOutMiddleware",
    "runsite.middleware.headers.DefaultHeadersMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "runsite.middleware.headers.SingleSignOnCspMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "runsite.middleware.log_context.LogContextMiddleware",
    "runsite.middleware.rate_limits.RateLimitMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "runsite.middleware.errors.ErrorResponseMiddleware",
    "runsite.middleware.idempotency.IdempotencyMiddleware",
]
ROOT_URLCONF = "runsite.urls"
ASGI_APPLICATION = "runsite.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [get_asset_directory("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["django.templatetags.static", "runs.templatetags.runs"],
        },
    }
]
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20
STATIC_URL = "/static/"
STATICFILES_DIRS = [get_asset_directory("static")]

_database_options: dict[str, Any] = conninfo_to_dict(DATABASE_URL)
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        **{key.upper(): _database_options.pop(key, "") for key in ("user", "password", "host", "port")},
        "NAME": _database_options.pop("dbname", "runsite"),
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            "pool": {"min_size": 1, "max_size": 16, "timeout": 10, "connection_class": ConfiguredConnection},
            **_database_options,
        },
    }
}
CHANNEL_LAYERS = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
}

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "login"
LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
# Browsers share cookies between ports, so the default names would clash with other local Django sites.
SESSION_COOKIE_NAME = "runsite_session"
CSRF_COOKIE_NAME = "runsite_csrf"
CSRF_FAILURE_VIEW = "runsite.views.errors.handle_csrf_failure"

# The cache holds only allauth's rate-limit counters. It is in the database so that all web processes share them.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "accounts_throttle",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
AUTHENTICATION_BACKENDS = [
    "django.contrib.auth.backends.ModelBackend",
    "allauth.account.auth_backends.AuthenticationBackend",
]
ACCOUNT_ADAPTER = "runsite.accounts.adapters.AccountAdapter"
ACCOUNT_CHANGE_EMAIL = True
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_FORMS = {"reset_password": "runsite.accounts.forms.VerifiedEmailResetPasswordForm"}
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Runsite] "
PASSWORD_RESET_TIMEOUT = 3600
MFA_ADAPTER = "runsite.accounts.adapters.MfaAdapter"
MFA_TOTP_ISSUER = "Runsite"
MFA_TOTP_TOLERANCE = 1
MFA_ALLOW_UNVERIFIED_EMAIL = True  # Sign-up does not depend on an email address, and many servers send no email.
SOCIALACCOUNT_ADAPTER = "runsite.accounts.adapters.SocialAccountAdapter"
OIDC_DOMAINS = [domain.lower() for domain in _read_list("RUNSITE_OIDC_DOMAINS")]
OIDC_ISSUER = os.environ.get("RUNSITE_OIDC_ISSUER", "")
if OIDC_ISSUER:
    _provider = {
        "provider_id": "sso",
        "name": os.environ.get("RUNSITE_OIDC_NAME", "Single sign-on"),
        "client_id": os.environ.get("RUNSITE_OIDC_CLIENT_ID", ""),
        "secret": os.environ.get("RUNSITE_OIDC_CLIENT_SECRET", ""),
        "settings": {"server_url": OIDC_ISSUER.rstrip("/"), "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS = {
        "openid_connect": {"APPS": [_provider], "provider_class": "runsite.accounts.oidc.OidcProvider"}
    }

_smtp_url = _read_smtp_url()
SENDS_EMAIL = bool(_smtp_url.hostname)
MAILERS: dict[str, dict[str, Any]] = {"default": {"BACKEND": "django.core.mail.backends.dummy.EmailBackend"}}
if SENDS_EMAIL:
    MAILERS["default"] = {
        "BACKEND": "django.core.mail.backends.smtp.EmailBackend",
        "OPTIONS": {
            "host": unquote(_smtp_url.hostname or ""),
            "port": _smtp_url.port,
            "username": unquote(_smtp_url.username or ""),
            "password": unquote(_smtp_url.password or ""),
            "use_ssl": _smtp_url.scheme == "smtps",
            "use_tls": _smtp_url.scheme == "smtp",
            "timeout": 15,
        },
    }
DEFAULT_FROM_EMAIL = os.environ.get("RUNSITE_EMAIL_FROM") or f"Runsite <runsite@{urlsplit(PUBLIC_URL).hostname}>"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["runsite.api.authentication.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["runsite.api.parsers.BoundedJSONParser", "rest_framework.parsers.MultiPartParser"],
    "EXCEPTION_HANDLER": "runsite.api.errors.handle_error",
    "DEFAULT_SCHEMA_CLASS": "runsite.api.schema.ViewSetSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Runsite",
    "DESCRIPTION": (
        "Send an [API token](/tokens/) as `Authorization: Bearer TOKEN`. "
        "A list is `{results, next}`, and an error is `{detail, problems}`."
    ),
    "VERSION": "1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SORT_OPERATIONS": False,
    "PATH_CONVERTER_OVERRIDES": {"run": {"type": "string", "description": "The run's id, or its ref."}},
    "POSTPROCESSING_HOOKS": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {
        "deepLinking": False,  # It nests a link in each operation's button, which is not accessible.
        "defaultModelRendering": "model",
        "defaultModelExpandDepth": 4,
        "defaultModelsExpandDepth": -1,
    },
}

USE_I18N = False
TIME_ZONE = "UTC"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "default": {
            "()": "runsite.lib.log_formatting.LogFormatter",
            "as_json": os.environ.get("RUNSITE_LOG_FORMAT") == "json",
        }
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "default"}},
    "root": {"handlers": ["console"], "level": _read_log_level()},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "httpx2": {"level": "WARNING"},  # At INFO it logs each URL, and a webhook's URL is a secret.
        "celery": {"level": "WARNING"},
        "daphne": {"level": "WARNING"},
    },
}
