from django.urls import include, path

urlpatterns = [
    path("", include("console.web.frame")),
    path("", include("console.web.sign_in")),
    path("", include("console.web.account")),
    path("", include("console.web.people")),
    path("", include("console.web.overview")),
    path("", include("console.web.agents")),
    path("", include("console.web.approvals")),
    path("", include("console.web.blocks")),
    path("", include("console.web.sessions")),
    path("", include("console.web.audit")),
    path("", include("console.web.upstreams")),
    path("", include("console.web.inbox")),
    path("", include("console.web.tools")),
    path("", include("console.web.tool_editor")),
    path("", include("console.web.tool_trial")),
    path("", include("console.web.roles")),
    path("", include("console.web.preview")),
    path("", include("console.web.releases")),
    path("", include("console.web.channels")),
    path("", include("console.web.proposals")),
]
