from pydantic import BaseModel


class Reading(BaseModel):
    n: int


class Note(BaseModel):
    text: str = ""


class Seen(BaseModel):
    ns: list[int]


def readings(*ns):
    return [Reading(n=n) for n in ns]


def seen(payloads):
    return Seen(ns=[payload.n for payload in payloads])


async def all_seen(app):
    return [each.ns for each in await app.get_artifacts(Seen)]
