"""The whole product in one process, for any ASGI server. `toolweir serve` keeps the console apart where it can."""

import os

import django
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django.setup(set_prefix=False)

from console.serving import application as serving  # noqa: E402

_django = serving.django_application()


class Application(serving.Application):
    def __init__(self, *, runs_jobs: bool) -> None:
        super().__init__(_django, runs_jobs=runs_jobs)


application = Application(runs_jobs=not settings.CELERY_BROKER_URL)
