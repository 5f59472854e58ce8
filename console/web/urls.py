from django.urls import include, path

urlpatterns = [
    path("", include("console.web.frame")),
]
