from pydantic import BaseModel


class Ticket(BaseModel):
    text: str


class Triage(BaseModel):
    priority: int


class Spam(BaseModel):
    why: str


def triage(app, **options):
    agent = app.agent("triage", **options).description("Rank the ticket.")
    return agent.consumes(Ticket).publishes(Triage)


async def handle(app, *texts):
    for text in texts:
        await app.publish(Ticket(text=text))
        await app.run_until_idle()


async def calls_in_ledger(app):
    return sum(row.calls for row in await app.ledger())


def at_once(_):
    """A backoff."""
    return 0
