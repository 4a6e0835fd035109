import pytest

from dispatcher import Context

MARKUP = "[bold red]x[/] \x1b]0;title\x07 :smile:"


@pytest.fixture
async def shop(app):
    """Three failed runs of `charge`, one of `refund`, and one that succeeded."""

    async def fail(ctx: Context, note: str = "") -> None:
        raise RuntimeError(f"declined {note}")

    charge, refund = (app.task(name=name, retries=0)(fail) for name in ("charge", "refund"))

    @app.task
    async def add(ctx: Context, a: int) -> int:
        return a + 1

    runs = [*await charge.enqueue_many([{"note": MARKUP}] * 3), await refund.enqueue()]
    runs.append(await add.enqueue(41))
    await app.run_until_idle()
    return runs


async def statuses(runs):
    return [await run.status() for run in runs]


async def test_runs_are_listed_filtered_and_limited(command, shop):
    assert {run["id"] for run in (await command("runs", "--json")).json} == {x.id for x in shop}
    found = await command("runs", "list", "--status", "failed", "--task", "refund", "--json")
    assert [run["id"] for run in found.json] == [shop[3].id]
    short = await command("runs", "list", "--limit", 2)
    assert short.out.count("failed") == 2
    assert "Raise --limit" in short.out
    assert 'Did you mean "charge"?' in (await command("runs", "--task", "chrage")).out


async def test_the_children_of_one_run_are_listed_and_cancelled(command, app):
    @app.task
    async def child(ctx: Context) -> None:
        await ctx.sleep("1h")

    @app.task
    async def job(ctx: Context) -> str:
        return ctx.enqueue(child)

    ours, theirs = await job.enqueue_many([{}, {}])
    await app.run_until_idle()
    children = [await app.runs.get(await each.result()) for each in (ours, theirs)]

    found = await command("runs", "--parent", ours.id, "--json")
    assert [run["id"] for run in found.json] == [children[0].id]
    await command("runs", "cancel", "--parent", ours.id, "--yes")
    assert await statuses(children) == ["cancelled", "waiting"]


async def test_show_gives_the_result_or_the_traceback(command, shop):
    assert "Result     42" in (await command("runs", "show", shop[4].id)).out
    assert "Traceback (most recent call last)" in (await command("runs", "show", shop[0].id)).out
    assert (await command("runs", "show", shop[0].id, "--json")).json["args"] == {"note": MARKUP}


async def test_markup_and_escapes_stay_text(command, shop, app):
    await app.enqueue("[red]task[/red]", queue="[/queue]")
    for words in ("runs",), ("runs", "show", shop[0].id):
        out = (await command(*words)).out
        assert "[bold red]x[/] \\x1b]0;title\\x07 :smile:" in out
        assert "\x1b" not in out
    for words in ("queues",), ("queues", "show", "[/queue]"), ("status",), ("doctor",):
        assert "[red]task[/red]" in (await command(*words)).out


@pytest.mark.parametrize("verb", ["show", "retry", "cancel"])
async def test_an_unknown_id_gets_the_nearest_match(command, app, verb):
    run = await app.enqueue("anything")
    for mistyped in run.id[:-3], run.id[:5] + "x" + run.id[6:]:
        ran = await command("runs", verb, mistyped)
        assert (ran.code, ran.out) == (1, "")
        assert f'Did you mean "{run.id}"?' in ran.err
    odd = await command("runs", verb, "no\udcff\x1b")
    assert "There is no run" in odd.err
    assert "Did you mean" not in odd.err


async def test_named_runs_are_retried_and_the_refused_are_reported(command, shop):
    ran = await command("runs", "retry", shop[0].id, shop[4].id, "--json")
    assert (ran.code, ran.json["retried"]) == (1, [shop[0].id])
    assert "is succeeded" in ran.json["refused"][shop[4].id]
    assert await statuses(shop[:2]) == ["waiting", "failed"]


@pytest.mark.parametrize("typed", ["n\n", "\n", ""])
async def test_a_bulk_act_does_nothing_without_consent(command, shop, typed):
    ran = await command("runs", "retry", "--task", "charge", typed=typed)
    assert ran.code == 1
    assert "Retry 3 failed runs of task 'charge'?" in ran.err
    assert await statuses(shop[:4]) == ["failed"] * 4


async def test_a_bulk_retry_takes_only_what_matches(command, shop):
    ran = await command("runs", "retry", "--task", "charge", "--json", typed="y\n")
    assert sorted(ran.json["retried"]) == [run.id for run in shop[:3]]
    assert await statuses(shop) == ["waiting"] * 3 + ["failed", "succeeded"]


async def test_a_bulk_cancel_goes_past_one_page_and_shows_progress(command, app, monkeypatch):
    @app.task
    async def mail(ctx: Context) -> None: ...

    await mail.enqueue_many([{}] * 1100)
    spared = await app.enqueue("mail", queue="urgent")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    ran = await command("runs", "cancel", "--queue", "default", "--yes")
    assert (ran.code, ran.out) == (0, "Cancelled 1,100 runs.\n")
    assert "1100/1100" in ran.err
    assert (await app.status()).runs["cancelled"] == 1100
    assert await spared.status() == "waiting"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["cancel"], "Give either run ids"),
        (["cancel", "some-id", "--task", "x"], "Give either run ids"),
        (["retry", "--status", "succeeded"], "can be retried"),
        (["--task", "x", "cancel", "--all", "--yes"], "Put the options after"),
    ],
)
async def test_an_unclear_selection_is_refused(command, app, words, complaint):
    run = await app.enqueue("y")
    ran = await command("runs", *words)
    assert ran.code == 1
    assert complaint in ran.err
    assert await run.status() == "waiting"


async def test_the_shell_completes_commands_tasks_and_ids(command, shop, app, monkeypatch):
    async def complete(line):
        monkeypatch.setenv("_DISPATCHER_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(len(line.split()) - 1))
        return (await command()).out.split()

    await app.enqueue("ch$(date)")
    assert await complete("dispatcher doc") == ["doctor"]
    assert await complete("dispatcher runs list --status fa") == ["failed"]
    assert await complete("dispatcher runs retry --task ch") == ["charge"]
    assert shop[0].id in await complete(f"dispatcher runs show {shop[0].id[:4]}")
    monkeypatch.setenv("DISPATCHER_URL", "nonsense")
    assert await complete("dispatcher runs retry --task ch") == []


async def test_ids_stay_whole_on_a_narrow_terminal(command, shop, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    out = (await command("runs")).out
    assert all(run.id in out for run in shop)
