import hashlib

from handlers import files
from tests.support.programs import ROOT


async def test_each_version_of_a_file_gets_one_checksum(app, tmp_path):
    async def look():
        run = await app.enqueue("find_changes", {"folder": str(tmp_path)})
        await app.run_until_idle()
        return await run.result()

    files.register(app)
    (tmp_path / ".git").mkdir()
    for name in ("a.txt", "b.txt", ".git/index"):
        (tmp_path / name).write_text("first")
    assert [await look(), await look()] == [2, 0]

    (tmp_path / "b.txt").write_text("second")
    assert await look() == 1

    newest, *others = await app.runs.list(task="checksum")
    assert newest.args["path"] == str(tmp_path / "b.txt")
    assert newest.result == hashlib.sha256(b"second").hexdigest()
    assert len(others) == 2


async def test_the_demo_samples_the_host_and_checksums_the_folder(processes, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    env = {"DISPATCHER_URL": "memory://", "PYTHONPATH": str(ROOT)}

    demo = processes.start("dev", "handlers.app:app", "--port", "0", env=env, cwd=tmp_path)

    assert 0 < (await demo.logged(message="host sampled"))["memory_percent"] <= 100
    checksum = await demo.logged(message="checksum taken", path="notes.txt")
    assert hashlib.sha256(b"hello").hexdigest().startswith(checksum["sha256"])
    demo.terminate()
    assert await demo.wait() == 0
    assert demo.logs(level="error") == []
