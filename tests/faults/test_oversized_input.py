import json
import re

from tests.faults.oversized import Note

NAMES_THE_LIMIT = {
    "large store value": "DISPATCHER_MAX_VALUE_BYTES",
    "large task file": "2 MiB|2,097,152",
    "large": "DISPATCHER_MAX_PAYLOAD_BYTES",
    "deep task file": "32",
    "deep": "200 levels",
    "circular": "200 levels|[Cc]ircular",
    "many children": "10,000",
    "many outputs": "DISPATCHER_MAX_",
    "heavy": "DISPATCHER_MAX_",
    "long key": "1,?024",
    "long tag": "512",
    "long": "200",
    "exploding": "16 MiB",
}


async def test_input_past_a_limit_is_refused_in_little_memory_with_nothing_written(
    processes, app, tmp_path
):
    process = processes.python("-m", "tests.faults.oversized", tmp_path)

    assert await process.wait(150) == 0, process
    refusals = json.loads(process.stdout)
    assert len(refusals) == 36
    unclear = {}
    for case, message in refusals.items():
        limit = next(limit for name, limit in NAMES_THE_LIMIT.items() if case.startswith(name))
        if not re.search(limit, message) or len(message) > 2000:
            unclear[case] = message[:300]
    assert unclear == {}
    assert {(run.task, run.status) for run in await app.runs.list()} == {("overdo", "failed")}
    assert await app.get_artifacts(Note) == []
    assert await app.schedules.list() == []
