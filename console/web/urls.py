from django.urls import include, path

urlpatterns = [
    path("", include("console.web.frame")),
    path("", include("console.web.frame")),
]
