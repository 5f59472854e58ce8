from celery import shared_task

from registry.services.operations.jobs import JOBS, note_turn


@shared_task(name="toolweir.run_job")
def run_job(name: str) -> None:
    if JOBS[name].has_work():
        note_turn(name)
        JOBS[name].run()
