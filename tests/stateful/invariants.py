"""What must hold after every operation. To add one, add a function."""

from collections import Counter

INVARIANTS = []


def invariant(function):
    INVARIANTS.append(function)
    return function


@invariant
async def schedules_run_what_the_model_says_and_when(world):
    missing, extra = world.model.started - world.started, world.started - world.model.started
    assert not missing, f"Did not start: {list(missing)}"
    assert not extra, f"Should not have started: {list(extra)}"


@invariant
async def every_waiting_run_is_listed_and_counted(world):
    listed = [run.id for run in await world.waiting()]
    unstarted = world.model.jobs.keys() - {start.run for start in world.job_starts}
    assert not (unstarted | world.model.asked_for.keys()) - set(listed)
    assert len(listed) == len(set(listed)) == (await world.app.status()).runs["waiting"]


@invariant
async def an_active_schedule_has_its_next_slot_waiting(world):
    if not world.is_settled:
        return
    # The leader may put off planning a far slot for a few seconds after a start.
    just_ran = {tick.schedule for tick, at in world.started if at == world.model.now}
    active = {x.id for x in world.model.schedules.values() if not x.is_paused}
    planned = Counter(run.schedule_id for run in await world.waiting() if run.schedule_id)
    assert active - just_ran <= planned.keys() <= active
    assert set(planned.values()) <= {1}


@invariant
async def a_job_is_done_once_unless_it_was_cancelled(world):
    assert {start.run for start in world.job_starts} <= world.model.jobs.keys()
    assert len(world.jobs_done) == len(set(world.jobs_done))


@invariant
async def limits_are_kept(world):
    limits = world.model.limits
    assert max(Counter(world.jobs_running.values()).values(), default=0) <= limits.max_concurrency
    for tenant in set(world.model.jobs.values()):
        times = [x.at for x in world.job_starts if x.tenant == tenant and x.at >= limits.since]
        for first, last in zip(times, times[limits.rate_count :], strict=False):
            assert last - first >= limits.rate_window


@invariant
async def a_job_waits_only_for_a_limit(world):
    if not world.is_settled:
        return
    model, limits = world.model, world.model.limits
    running = Counter(world.jobs_running.values())
    recent = Counter(x.tenant for x in world.job_starts if x.at > model.now - limits.rate_window)
    for id in model.jobs.keys() - world.jobs_running.keys() - set(world.jobs_done):
        tenant = model.jobs[id]
        assert running[tenant] >= limits.max_concurrency or recent[tenant] >= limits.rate_count
