"""The steps of a random sequence. To add one, add a function.

Each does one thing to both the app and the model, and returns what it chose, for the failure's
message. It returns None if it has nothing to act on.
"""

from tests.stateful.model import CRONS, MAX_BACKFILL, MINUTE, Limits, Schedule, Tick

OPERATIONS = {}


def operation(weight):
    def register(function):
        OPERATIONS[function] = weight
        return function

    return register


def _any(world, choices):
    choices = list(choices)
    return world.random.choice(choices) if choices else None


async def _store(world, schedule):
    trigger = schedule.trigger
    await world.app.schedules.put(
        schedule.id,
        "tick",
        {"revision": schedule.revision},
        **({"cron": trigger} if trigger in CRONS else {"every": trigger * MINUTE}),
        missed_run_policy=schedule.policy,
        max_backfill=MAX_BACKFILL,
        grace="10s",
    )
    return schedule.id, trigger, schedule.policy


async def _redefine(world, schedule):
    schedule.trigger = _any(world, [2, 3, 10, *CRONS])
    schedule.policy = _any(world, ["skip", "run-once", "backfill"])
    schedule.revision += 1
    return await _store(world, schedule)


@operation(weight=8)
async def advance(world):
    minutes = _any(world, [0, 1, 2, 5, 12])
    await world.clock.advance(minutes * MINUTE)
    world.model.advance(minutes)
    world.is_settled = True
    return minutes


@operation(weight=2)
async def outage(world):
    await world.outage(minutes := _any(world, [1, 4, 25, 180]))
    return minutes


@operation(weight=3)
async def put(world):
    """Makes a schedule, or stores one unchanged, which must change nothing."""
    id, model = _any(world, "abc"), world.model
    if id in model.schedules:
        return await _store(world, model.schedules[id])
    model.schedules[id] = Schedule(id, registered_at=model.now, position=model.now - MINUTE)
    return await _redefine(world, model.schedules[id])


@operation(weight=3)
async def edit(world):
    if schedule := _any(world, world.model.schedules.values()):
        schedule.position = world.model.now
        return await _redefine(world, schedule)
    return None


@operation(weight=1)
async def pause(world):
    if schedule := _any(world, world.model.schedules.values()):
        await world.app.schedules.pause(schedule.id)
        schedule.is_paused = True
    return schedule and schedule.id


@operation(weight=2)
async def resume(world):
    if schedule := _any(world, world.model.schedules.values()):
        await world.app.schedules.resume(schedule.id)
        if schedule.is_paused:
            schedule.is_paused, schedule.position = False, world.model.now
    return schedule and schedule.id


@operation(weight=1)
async def trigger(world):
    model = world.model
    if schedule := _any(world, model.schedules.values()):
        run = await world.app.schedules.trigger(schedule.id)
        model.asked_for[run.id] = Tick(schedule.id, model.now, schedule.revision)
    return schedule and schedule.id


@operation(weight=2)
async def backfill(world):
    model = world.model
    if not (schedule := _any(world, model.schedules.values())):
        return None
    first = model.now - world.random.randrange(30) * MINUTE
    last = first + world.random.randrange(20) * MINUTE
    runs = await world.app.schedules.backfill(schedule.id, first, last)
    ticks = schedule.take(schedule.slots(first, min(last, model.now)))
    assert len(runs) == len(ticks), f"{schedule.id} from {first} to {last} lacks {ticks}"
    model.asked_for |= {run.id: tick for run, tick in zip(runs, ticks, strict=True)}
    return schedule.id, f"{first:%H:%M}", f"{last:%H:%M}"


@operation(weight=3)
async def cancel(world):
    """Cancels a waiting run of a schedule: its next slot, or one that was asked for."""
    model = world.model
    ticks = [
        (Tick(run.schedule_id, run.fire_time, run.args["revision"]), run.id)
        for run in await world.waiting()
        if run.schedule_id
    ]
    if not ticks:
        return None
    tick, id = _any(world, sorted(ticks))
    assert await (await world.app.runs.get(id)).cancel()
    if not model.asked_for.pop(id, None):
        model.schedules[tick.schedule].on_record.add(tick.slot)
    model.retriable[id] = tick
    return tick.schedule, f"{tick.slot:%m-%d %H:%M}"


@operation(weight=2)
async def retry(world):
    model = world.model
    if not (id := _any(world, sorted(model.retriable, key=model.retriable.get))):
        return None
    await world.app.runs.retry(id)
    tick = model.asked_for[id] = model.retriable.pop(id)
    return tick.schedule, f"{tick.slot:%m-%d %H:%M}"


@operation(weight=2)
async def enqueue_jobs(world):
    tenant, count = _any(world, "xy"), world.random.randint(1, 5)
    for _ in range(count):
        world.model.jobs[(await world.app.enqueue("job", {"tenant": tenant})).id] = tenant
    return tenant, count


@operation(weight=1)
async def cancel_a_job(world):
    started = {start.run for start in world.job_starts}
    if not (id := _any(world, (id for id in world.model.jobs if id not in started))):
        return None
    assert await (await world.app.runs.get(id)).cancel()
    return world.model.jobs.pop(id)


@operation(weight=1)
async def change_limits(world):
    count, minutes = _any(world, [(2, 24 * 60), (2, 10), (5, 10), (1000, 1)])
    concurrency = world.random.randint(1, 4)
    world.model.limits = Limits(concurrency, count, minutes * MINUTE, world.model.now + MINUTE)
    await world.deploy()
    return concurrency, f"{count}/{minutes}m"
