"""What the bridges keep in a run's header."""

from typing import NotRequired, TypedDict

from dispatcher.model.header import Header


class AdoptedJob(TypedDict):
    job: str
    queue: str
    expires_at: NotRequired[int]
    longest: NotRequired[int]


class SentJob(TypedDict):
    job: str
    queue: str
    failures: int


class ArqHeader(Header):
    arq: AdoptedJob | None = None
    arq_sent: SentJob | None = None
