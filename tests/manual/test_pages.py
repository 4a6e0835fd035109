import re

import pytest

from dispatcher.settings import SettingOptions, Settings
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


async def test_the_examples_on_tasks_run_as_written(processes, tmp_path):
    examples = blocks("docs/tasks.md", "python")
    run = "\nasyncio.run(main())\n"
    (tmp_path / "example.py").write_text("import asyncio\n" + run.join(examples) + run)

    example = processes.python("example.py", cwd=tmp_path)

    assert await example.wait() == 0, example.stderr
    assert all("assert" in code for code in examples)


def test_every_setting_is_a_keyword_and_is_in_the_manual():
    page = (ROOT / "docs/settings.md").read_text()

    assert Settings.model_fields.keys() == {"url", "namespace", *SettingOptions.__annotations__}
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")

    assert broken == []
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ["middleware", "cpu-bound", "changing-tasks"])
async def test_the_examples_on_handlers_make_an_app_that_works(processes, tmp_path, app, page):
    extra = "\n@app.task\ndef echo(ctx):\n    return ctx.task_name\n"
    (tmp_path / "example.py").write_text("\n".join(blocks(f"docs/{page}.md", "python")) + extra)
    task, arguments, result = {
        "middleware": ("echo", {}, "echo"),
        "cpu-bound": ("count_primes", {"below": 100}, 25),
        "changing-tasks": ("greet", {"name": "Ada", "locale": "de"}, "Hallo, Ada"),
    }[page]
    run = await app.enqueue(task, arguments)

    worker = await processes.run("worker", "example:app", "--burst", cwd=tmp_path)

    assert (worker.returncode, await run.result(0)) == (0, result)
