"""Django's settings, fed by the environment. docs/settings.md lists what an operator may set."""

from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext

from console import environment as env
from console.identity_settings import AUTHORISATION_SERVER, sign_on_providers
from console.logs import logging_settings
from console.mail_settings import read_mail_url

django_stubs_ext.monkeypatch()

_PACKAGE = Path(__file__).resolve().parent
# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

# Toolweir

DATA_DIR = env.data_dir()
# `toolweir serve` passes its address to its workers this way.
LISTEN_HOST = env.text("_TOOLWEIR_HOST") or "127.0.0.1"
LISTEN_PORT = int(env.text("_TOOLWEIR_PORT") or 8000)
LISTENS_ON_LOOPBACK = LISTEN_HOST in {"localhost", "::1"} or LISTEN_HOST.startswith("127.")
_LOCAL_HOST = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
    LISTEN_HOST, f"[{LISTEN_HOST}]" if ":" in LISTEN_HOST else LISTEN_HOST
)
PUBLIC_URL = env.public_url() or f"http://{_LOCAL_HOST}:{LISTEN_PORT}"
PUBLIC_PATH = urlsplit(PUBLIC_URL).path
PUBLIC_ORIGIN = PUBLIC_URL.removesuffix(PUBLIC_PATH)
APPROVAL_WAIT = env.seconds("TOOLWEIR_APPROVAL_WAIT", 45)
SOLO = env.flag("TOOLWEIR_SOLO")
ALLOWED_UPSTREAMS = env.items("TOOLWEIR_ALLOWED_UPSTREAMS")
ALLOWED_ORIGINS = env.origins("TOOLWEIR_ALLOWED_ORIGINS")
TRUST_PROXY_DNS = env.flag("TOOLWEIR_TRUST_PROXY_DNS")
APPROVED_SERVERS = Path(_LIST).expanduser().absolute() if (_LIST := env.text("TOOLWEIR_APPROVED_SERVERS")) else None
KEEP_PAYLOAD_DAYS = env.days("TOOLWEIR_KEEP_PAYLOAD_DAYS", 30)
KEEP_CALL_DAYS = env.days("TOOLWEIR_KEEP_CALL_DAYS", 400)
LOG_EVENTS = env.flag("TOOLWEIR_LOG_EVENTS")
# The first key encrypts; the others still decrypt.
ENCRYPTION_KEYS = env.items("TOOLWEIR_ENCRYPTION_KEYS")
ENCRYPTION_KEY_FILE = None if ENCRYPTION_KEYS else DATA_DIR / "encryption.key"
if ENCRYPTION_KEY_FILE:
    env.stored_key(ENCRYPTION_KEY_FILE)

CELERY_BROKER_URL = env.text("CELERY_BROKER_URL")
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None

# Django

SECRET_KEY = env.text("TOOLWEIR_SECRET_KEY") or env.stored_key(DATA_DIR / "secret.key")
DEBUG = False
_PUBLIC_HOST = urlsplit(PUBLIC_URL).hostname or ""
ALLOWED_HOSTS = [f"[{_PUBLIC_HOST}]" if ":" in _PUBLIC_HOST else _PUBLIC_HOST, _LOCAL_HOST, *env.LOOPBACK_HOSTS]
CSRF_TRUSTED_ORIGINS = [PUBLIC_ORIGIN]
FORCE_SCRIPT_NAME = PUBLIC_PATH or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = f"{PUBLIC_PATH}/"
SESSION_COOKIE_NAME = "toolweir_session"
CSRF_COOKIE_NAME = "toolweir_csrf"
CSRF_FAILURE_VIEW = "console.web.access.form_expired"
# A proxy ends TLS. `asgi` then marks every request as secure, so no forwarded header has to be trusted.
IS_BEHIND_TLS = PUBLIC_URL.startswith("https://")
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = IS_BEHIND_TLS
# HSTS binds the whole host, which under a sub-path is not ours.
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = IS_BEHIND_TLS and not PUBLIC_PATH
SECURE_HSTS_SECONDS = 365 * 24 * 3600 * SECURE_HSTS_PRELOAD

_MAIL = read_mail_url(env.text("TOOLWEIR_EMAIL_URL"), public_host=ALLOWED_HOSTS[0])
SENDS_EMAIL = bool(_MAIL.host)
# Left alone, Django would try a mail server on localhost.
EMAIL_BACKEND = (
    "registry.outside.libraries.MailBackend" if SENDS_EMAIL else "django.core.mail.backends.dummy.EmailBackend"
)
EMAIL_HOST, EMAIL_PORT = _MAIL.host, _MAIL.port
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = _MAIL.user, _MAIL.password
EMAIL_USE_TLS, EMAIL_USE_SSL = _MAIL.scheme == "smtp+tls", _MAIL.scheme == "smtps"
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = _MAIL.sender

DATABASES = {"default": env.database(DATA_DIR)}
ROOT_URLCONF = "console.urls"
TIME_ZONE = "UTC"
USE_I18N = False
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000  # a bulk edit posts one field for each tool
DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 1024 * 1024

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "oauth2_provider",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "rest_framework",
    "template_partials",
    "registry",
    "console.web",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "console.database_waits.DatabaseWaits",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "console.web.layout.context.frame",
            ],
            "builtins": [
                "console.web.templatetags.components",
                "console.web.templatetags.limits",
                "console.web.templatetags.text",
                "template_partials.templatetags.partials",
            ],
        },
    }
]
FORM_RENDERER = "console.web.forms.base.Renderer"
MESSAGE_STORAGE = "console.web.forms.notices.NoticeStorage"

STATIC_URL = f"{PUBLIC_PATH}/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

OAUTH2_PROVIDER = AUTHORISATION_SERVER
# Desktop clients are sent back to http://127.0.0.1. `oauth.consent` refuses plain http to any other host.
SILENCED_SYSTEM_CHECKS = ["oauth2_provider.W008", *(["security.W004"] if PUBLIC_PATH else [])]
SOCIALACCOUNT_PROVIDERS = sign_on_providers()
INSTALLED_APPS += ["allauth.socialaccount.providers.openid_connect"] if SOCIALACCOUNT_PROVIDERS else []
SOCIALACCOUNT_ADAPTER = "console.web.identity.sign_on.Adapter"
SOCIALACCOUNT_LOGIN_ON_GET = True  # The content security policy lets no form lead to another site.

LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "overview"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["console.api.framework.authentication.ApiTokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "console.api.framework.wire.AlwaysJson",
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["console.api.framework.wire.JsonRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "console.api.framework.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Toolweir",
    "DESCRIPTION": "Everything that the console does.",
    "VERSION": "1",
    "SERVERS": [{"url": PUBLIC_PATH}] if PUBLIC_PATH else [],
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": [],  # enums stay in place: several fields are named `kind`
}

LOGGING = logging_settings(env.text("TOOLWEIR_LOG_FORMAT").lower() or "text")
