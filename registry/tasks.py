from celery import shared_task

from registry.services.jobs import JOBS


@shared_task(name="toolweir.run_job")
def run_job(name: str) -> None:
    JOBS[name].run()
