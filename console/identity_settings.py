"""Settings of the two identity libraries: the authorisation server for MCP clients, and single sign-on."""

from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.core.exceptions import ImproperlyConfigured

from console import environment as env
from registry.policy.http import LOOPBACK_NAMES

_BEST_PRACTICES = (
    "IMPLICIT_GRANT PASSWORD_GRANT PKCE_METHOD PKCE_REQUIRED ACCESS_TOKEN_TRANSPORT AUTHZ_RESPONSE_ISS TOKEN_STORAGE "
    "REFRESH_TOKEN REDIRECT_URI_MATCHING"
)

AUTHORISATION_SERVER = {
    "OAUTH2_VALIDATOR_CLASS": "console.oauth.rules.Validator",
    "ACCESS_TOKEN_GENERATOR": "console.oauth.rules.mint_token",
    "SCOPES": {"mcp": "Use the tools of the role that the person gives"},
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 30 * 24 * 3600,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "ALLOWED_REDIRECT_URI_SCHEMES": ["https", "http", "cursor", "vscode", "vscode-insiders"],
    "ALLOW_LOCALHOST_LOOPBACK": True,
    "OAUTH2_RESPONSE_TYPES_SUPPORTED": ["code"],
    "OAUTH2_GRANT_TYPES_SUPPORTED": ["authorization_code", "refresh_token"],
    "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": ["none", "client_secret_basic", "client_secret_post"],
    "DCR_ENABLED": True,
    "DCR_REGISTRATION_PERMISSION_CLASSES": ["oauth2_provider.dcr.AllowAllDCRPermission"],
    "CIMD_ENABLED": True,
    "CIMD_METADATA_FETCHER": "console.oauth.clients.MetadataFetcher",
    **{f"COMPLIANT_BCP_RFC9700_{name}": True for name in _BEST_PRACTICES.split()},
}


def sign_on_providers() -> dict[str, Any]:
    url, client_id = env.text("TOOLWEIR_SSO_URL"), env.text("TOOLWEIR_SSO_CLIENT_ID")
    if not url:
        return {}
    parts = urlsplit(url)
    options = {name: values[-1] for name, values in parse_qs(parts.query).items()}
    is_local = parts.scheme == "http" and parts.hostname in LOOPBACK_NAMES
    if not (parts.scheme == "https" or is_local) or options.keys() - {"scope", "claim"} or not client_id:
        raise ImproperlyConfigured(
            "Set TOOLWEIR_SSO_URL to the provider's https issuer, optionally with ?scope=groups&claim=groups, "
            "and set TOOLWEIR_SSO_CLIENT_ID."
        )
    details = {
        "server_url": parts._replace(query="").geturl().rstrip("/"),
        "scope": ["openid", "profile", "email", *options.get("scope", "").replace(",", " ").split()],
        "oauth_pkce_enabled": True,
        "groups_claim": options.get("claim", "groups"),
    }
    app = {"provider_id": "sso", "client_id": client_id, "secret": env.text("TOOLWEIR_SSO_CLIENT_SECRET")}
    return {"openid_connect": {"APPS": [app | {"name": parts.hostname, "settings": details}]}}
