import hashlib

from handlers import files
from tests.support.programs import ROOT
from tests.support.waiting import eventually


async def test_each_version_of_a_file_is_in_one_manifest(app, tmp_path):
    async def look():
        run = await app.enqueue("find_changes", {"folder": str(tmp_path), "settle_seconds": 0.1})
        await app.run_until_idle()
        await run.result()
        return [each.checksums for each in await app.get_artifacts(files.Manifest)]

    async def has_seen(count):
        return sum(map(len, await look())) == count

    files.register(app)
    (tmp_path / ".git").mkdir()
    for name in ("a.txt", "b.txt", ".git/index"):
        (tmp_path / name).write_text("first")
    await eventually(lambda: has_seen(2))
    (tmp_path / "b.txt").write_text("second")
    await eventually(lambda: has_seen(3))

    assert (await look())[-1] == {str(tmp_path / "b.txt"): hashlib.sha256(b"second").hexdigest()}
    assert len(await app.runs.list(task="checksum")) == 3


async def test_the_demo_samples_the_host_and_checksums_the_folder(processes, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    env = {"DISPATCHER_URL": "memory://", "PYTHONPATH": str(ROOT)}

    demo = processes.start("dev", "handlers.app:app", "--port", "0", env=env, cwd=tmp_path)

    assert 0 < (await demo.logged(message="host sampled"))["memory_percent"] <= 100
    checksum = await demo.logged(message="checksum taken", path="notes.txt")
    assert hashlib.sha256(b"hello").hexdigest().startswith(checksum["sha256"])
    await demo.logged(message="manifest published", changed=1)
    demo.terminate()
    assert await demo.wait() == 0
    assert demo.logs(level="error") == []
