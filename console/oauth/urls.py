from django.urls import path

from console.oauth import endpoints
from console.oauth.consent import consent

app_name = "oauth2_provider"  # The toolkit finds its endpoints by these names.

urlpatterns = [
    path(".well-known/oauth-protected-resource", endpoints.resource_metadata, name="resource-metadata"),
    path(".well-known/oauth-protected-resource/mcp", endpoints.resource_metadata, name="resource-metadata"),
    path(
        ".well-known/oauth-protected-resource/mcp/<slug:scene>", endpoints.resource_metadata, name="resource-metadata"
    ),
    path(".well-known/oauth-authorization-server", endpoints.server_metadata, name="oauth-server-metadata"),
    path(".well-known/openid-configuration", endpoints.openid_metadata, name="openid-metadata"),
    path(".well-known/jwks.json", endpoints.key_set, name="key-set"),
    path("oauth/authorize/", consent, name="authorize"),
    path("oauth/token/", endpoints.token, name="token"),
    path("oauth/revoke/", endpoints.token, {"revokes": True}, name="revoke-token"),
    path("oauth/register/", endpoints.register, name="dcr-register"),
    path("oauth/register/<slug:client_id>/", endpoints.register, name="dcr-register-management"),
]
