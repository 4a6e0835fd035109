"""`app.schedules`: making and steering schedules at run time."""

import builtins
import functools
import logging
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Unpack, get_args

from dispatcher.client.runs import MAX_PAGE, Run
from dispatcher.client.task import Task
from dispatcher.errors import Conflict, ScheduleNotFound
from dispatcher.logs import log_event
from dispatcher.model.durations import Duration, to_millis
from dispatcher.model.ids import new_id
from dispatcher.model.names import check_name, check_reason, nearest
from dispatcher.model.options import check_integer
from dispatcher.model.payloads import check_size, load_value, storable_text
from dispatcher.model.ranges import read_end, read_start
from dispatcher.model.records import Page, ScheduleInfo
from dispatcher.model.schedule import (
    ScheduleDefinition,
    ScheduleError,
    ScheduleOptions,
    define_schedule,
)
from dispatcher.model.search import BulkReport, check_text
from dispatcher.model.slot_plans import (
    GRID_KINDS,
    BackfillPreview,
    BackfillSlot,
    PastSlots,
    SchedulePreview,
    coming_slots,
    in_zone,
    past_slots,
)
from dispatcher.model.times import to_epoch_millis
from dispatcher.model.watches import check_watch
from dispatcher.runtime import Runtime
from dispatcher.store import overview, schedule_search, schedules
from dispatcher.store.fleet import refusal
from dispatcher.store.schedule_search import ScheduleFilter, ScheduleGroup
from dispatcher.store.schedules import SPENT, PreparedSchedule

MAX_REASON_LENGTH = 1000


class Schedules:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def put(
        self,
        id: str,
        task: str | Task[..., Any],
        args: Mapping[str, Any] | None = None,
        *,
        rearm: bool = False,
        **options: Unpack[ScheduleOptions],
    ) -> ScheduleInfo:
        """Create a schedule, or edit the one of that id. An edit keeps its pause and iteration.

        A one-time schedule that has fired stays finished, unless `rearm` is true.
        """
        prepared = await self._define(id, task, args, rearm, options)
        await schedules.put(self._runtime.store, prepared, rearm=rearm)
        stored = await self.get(id)
        if stored.warning:
            log_event(logging.WARNING, "schedule_warning", schedule=id, warning=stored.warning)
        return stored

    async def preview(
        self,
        id: str,
        task: str | Task[..., Any],
        args: Mapping[str, Any] | None = None,
        *,
        rearm: bool = False,
        **options: Unpack[ScheduleOptions],
    ) -> SchedulePreview:
        """The next slots that `put` would give. It makes the same checks, and stores nothing."""
        definition = (await self._define(id, task, args, rearm, options)).definition
        store = self._runtime.store
        edited = next(iter(await schedules.read(store, ids=[id])), None)
        if edited and edited.declared:
            raise schedules.declared_conflict(id)
        slots, warning = coming_slots(definition, edited, await store.now()), definition.warning()
        if edited and definition.kind == "once" and not rearm and _has_fired(edited):
            slots, warning = [], SPENT
        elif edited and edited.paused:
            warning = warning or "It is paused, and an edit keeps that. Resume it for these to run."
        return SchedulePreview(
            trigger=definition.describe(),
            timezone=definition.timezone,
            slots=[in_zone(slot, definition) for slot in slots],
            warning=warning,
        )

    async def get(self, id: str) -> ScheduleInfo:
        """Raises `ScheduleNotFound`."""
        check_name(id, kind="schedule id")
        for found in await schedules.read(self._runtime.store, ids=[id], in_full=True):
            return found
        raise await _not_found(self._runtime, id)

    async def list(
        self,
        *,
        prefix: str | None = None,
        search: str | None = None,
        among: ScheduleGroup | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[ScheduleInfo]:
        """One page of schedules, in the order of their ids.

        `search` is text anywhere in the id or the task, in any case. Among the `missed` are those
        that have missed slots in the last week, or since their last run.
        """
        for name, text in (("prefix", prefix), ("cursor", cursor)):
            if text is not None and (not isinstance(text, str) or text.strip()):
                check_name(text, kind=name)
        check_text(search, "search")
        if among is not None and among not in (groups := get_args(ScheduleGroup)):
            hint = nearest(str(among), groups)
            raise ValueError(f"among: must be one of {', '.join(groups)}.{hint}")
        check_integer(limit, "limit", 1, MAX_PAGE)
        wanted = ScheduleFilter(prefix, search, among)
        return await schedule_search.find(self._runtime.store, wanted, cursor or None, limit)

    async def pause(self, id: str) -> None:
        """Start no more runs until `resume`. One that has started goes on to its end."""
        await _steer(self._runtime, id, "pause")

    async def resume(self, id: str) -> None:
        """Go on from the next future slot. Paused time is not missed time."""
        await _steer(self._runtime, id, "resume")

    async def delete(self, id: str) -> None:
        """Remove a run-time or retired schedule, with its audit. A started run goes on."""
        while (answer := await _steer(self._runtime, id, "delete")).get("more"):
            pass
        if answer.get("declared"):
            raise Conflict(
                f"The schedule {id!r} is declared by the app. Remove it there, or pause it."
            )

    async def trigger(self, id: str) -> Run[Any]:
        """Run the schedule once now, paused or not. It waits for a run that is in flight."""
        (run,) = await self._add_runs(await self.get(id), run_id=new_id())
        return run

    async def backfill(
        self, id: str, start: datetime | str, end: datetime | str
    ) -> builtins.list[Run[Any]]:
        """Run the past slots from `start` to `end`, both included: oldest first, one at a time.

        A slot whose run is still on record is not run again. Text that names no zone is in the
        schedule's, and an `end` without milliseconds covers its whole second.
        """
        schedule = await self.get(id)
        _, past = await self._past_slots(schedule, start, end)
        return await self._add_runs(schedule, slots=past.slots, before=past.before)

    async def preview_backfill(
        self, id: str, start: datetime | str, end: datetime | str
    ) -> BackfillPreview:
        """The slots of that range: which have run before, and which `backfill` would run."""
        definition, (slots, _) = await self._past_slots(await self.get(id), start, end)
        store, since = self._runtime.store, min(slots, default=None)
        found = (await store.call("read_slots", {"id": id, "slots": slots})).answer["slots"]
        # A run's record may be trimmed long before the event of its start.
        events = await overview.read_audit(
            store, schedule=id, name="dispatched", since=since, until=None, limit=None
        )
        started = {event.get("run_id") for event in events}
        return BackfillPreview(
            timezone=definition.timezone,
            slots=[
                BackfillSlot(
                    at=in_zone(slot, definition),
                    run_id=each["run_id"],
                    status=each.get("status"),
                    ran=bool(each.get("started")) or each["run_id"] in started,
                    will_run=bool(each["will_run"]),
                )
                for slot, each in zip(slots, found, strict=True)
            ],
        )

    async def stop_backfill(self, id: str) -> BulkReport:
        """Cancel the backfilled runs that have not started. Their slots can be backfilled again."""
        request, store = {"id": check_name(id, kind="schedule id")}, self._runtime.store
        cancelled = list[str]()
        while True:
            answer = (await store.call("stop_backfill", request, once=True, id=id)).answer
            if answer.get("missing"):
                raise await _not_found(self._runtime, id)
            cancelled += answer["ids"]
            if not answer["more"]:
                return BulkReport(done=cancelled[::-1])

    async def _past_slots(
        self, schedule: ScheduleInfo, start: datetime | str, end: datetime | str
    ) -> tuple[ScheduleDefinition, PastSlots]:
        definition = schedule.definition
        if not (definition and schedule.registered_at and definition.kind in GRID_KINDS):
            raise Conflict(
                f"The schedule {schedule.id!r} has no fixed slots to backfill: only every, cron "
                "and daily schedules do. Use trigger to run it now."
            )
        first = read_start(start, "start", definition.timezone)
        last = read_end(end, "end", definition.timezone)
        if first > last:
            raise ValueError("A backfill's start must not be after its end.")
        origin = to_epoch_millis(schedule.registered_at) + definition.after_ms
        last = min(last, await self._runtime.store.now())
        return definition, past_slots(definition, origin, first, last)

    async def _add_runs(self, schedule: ScheduleInfo, **which: Any) -> builtins.list[Run[Any]]:
        request, store = {"id": schedule.id, **which}, self._runtime.store
        answer = (await store.call("trigger_schedule", request, once=True, id=schedule.id)).answer
        if answer.get("missing"):
            raise await _not_found(self._runtime, schedule.id)
        if fitting := answer.get("fitting"):
            runs, slots, before = [], which["slots"], which["before"]
            for first in range(0, len(slots), fitting):
                part = slots[first : first + fitting]
                runs += await self._add_runs(schedule, slots=part, before=before)
                before = part[-1]
            return runs
        if most := answer.get("full"):
            raise Conflict(
                f"At most {most:,} triggered or backfilled runs of {schedule.id!r} may wait. "
                "Let those that are waiting finish first."
            )
        task = self._runtime.find_task(schedule.task)
        signature = task.signature if task else None
        return [Run(self._runtime, id, signature) for id in answer["ids"]]

    async def _define(
        self,
        id: str,
        task: str | Task[..., Any],
        args: Mapping[str, Any] | None,
        rearm: bool,
        options: ScheduleOptions,
    ) -> PreparedSchedule:
        name, store = task.name if isinstance(task, Task) else task, self._runtime.store
        payload, fields = await self._prepare(name, {} if args is None else args)
        check_size(payload, store.settings.max_payload_bytes, f"The arguments of schedule {id!r}")
        definition = define_schedule(
            id, name, load_value(payload), options, default_timezone=self._runtime.timezone
        )
        if rearm and definition.kind != "once":
            problem = "rearm: only a one-time schedule, whose `at` has a date, can be rearmed."
            raise ScheduleError(id, {"rearm": problem})
        await self._check_watch(definition)
        return PreparedSchedule(definition, payload, fields)

    async def _check_watch(self, definition: ScheduleDefinition) -> None:
        runtime, watch = self._runtime, definition.watch
        if watch is None:
            return
        published = functools.partial(runtime.contracts.is_published, runtime.store)
        if runtime.find_task(watch) is None:
            if await published(watch):
                return
            # Where no worker has yet said what it has, any name may be right.
            if not (runtime.find_task(definition.task) or await published(definition.task)):
                return
        try:
            check_watch(definition, runtime.find_task(watch), runtime.tasks)
        except ValueError as error:
            raise ScheduleError(definition.id, {"watch": str(error)}) from None

    async def _prepare(
        self, task: str, arguments: Mapping[str, Any]
    ) -> tuple[bytes, dict[str, Any]]:
        """Checked arguments as JSON, and the fields that its runs' headers get."""
        runtime = self._runtime
        if known := runtime.find_task(check_name(task, kind="task name")):
            return known.prepare(arguments)
        return await runtime.contracts.dump(runtime.store, task, arguments)


def _has_fired(schedule: ScheduleInfo) -> bool:
    is_once = schedule.definition is not None and schedule.definition.kind == "once"
    return is_once and (
        schedule.status == "finished" or (schedule.iteration > 0 and not schedule.next_fire_time)
    )


async def wake(runtime: Runtime, id: str, reason: str, delay: Duration | None = None) -> None:
    check_reason(reason, "A wake")
    details: dict[str, Any] = {"reason": storable_text(reason, MAX_REASON_LENGTH)}
    if delay is not None and (millis := to_millis(delay, name="delay")):
        details["delay"] = millis
    answer = await _steer(runtime, id, "wake", **details)
    if older := answer.get("older"):
        raise refusal("A wake with a delay", older)
    if most := answer.get("full"):
        raise Conflict(
            f"The schedule {id!r} holds {most} reminders, which is the most it may. Wait until "
            "some are due, or book one that stands for several."
        )
    if answer.get("finished"):
        raise Conflict(
            f"The schedule {id!r} is retired or has reached its max_repeats, so it cannot be "
            "woken. Use trigger to run it anyway."
        )


async def _steer(runtime: Runtime, id: str, action: str, **details: object) -> dict[str, Any]:
    request = {"id": check_name(id, kind="schedule id"), "action": action, **details}
    answer = (await runtime.store.call("steer_schedule", request, once=True, id=id)).answer
    if answer.get("missing"):
        raise await _not_found(runtime, id)
    return answer


async def _not_found(runtime: Runtime, id: str) -> ScheduleNotFound:
    read = Schedules(runtime).list
    similar = [*await read(prefix=id[:2], limit=200), *await read(limit=200)]
    hint = nearest(id, (schedule.id for schedule in similar))
    return ScheduleNotFound(f"There is no schedule {id!r}.{hint}")
