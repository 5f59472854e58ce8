from celery import shared_task

from registry.services.operations.jobs import note_turn, run_if_due


@shared_task(name="toolweir.run_job")
def run_job(name: str) -> None:
    run_if_due(name, note_turn)
