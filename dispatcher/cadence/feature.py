"""What an app knows about cadence."""

from dispatcher.cadence.looks import begin_look
from dispatcher.cadence.loop import CacheUse
from dispatcher.cadence.pacing import Pacing, category_of
from dispatcher.context.attempt import Attempt
from dispatcher.money.feature import Money
from dispatcher.money.ledger import Call
from dispatcher.money.meter import Meter
from dispatcher.runtime import Feature, Runtime


class Cadences(Feature):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        runtime.hooks.on_load += [_decide_in_any_case, begin_look]
        runtime.feature(Money).on_call.append(_note_call)


def _decide_in_any_case(attempt: Attempt) -> None:
    """A self-paced run decides on its next wake, and is one, even if its handler says nothing."""
    if attempt.header.schedule is not None and "cadence" in attempt.schedule_settings:
        attempt.effect(Pacing)
        meter = attempt.effect(Meter)
        meter.categorise, meter.counts_without_calls = category_of, True


def _note_call(attempt: Attempt, call: Call) -> None:
    attempt.effect(Meter).categorise = category_of
    pacing = attempt.effect(Pacing)
    usage = call.usage
    cached = usage is not None and usage.prompt_tokens > usage.input_tokens
    use = CacheUse(call.started_at, cached)
    pacing.last_call = max(use, pacing.last_call or use)
