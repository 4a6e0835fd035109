"""Django does not import this as it starts, so a worker meets its tasks first in their runs."""

from django.tasks import task


@task
def shout(text):
    return text.upper()


@task
async def whisper(text):
    return text.lower()


@task(retries=5)
def stubborn(): ...
