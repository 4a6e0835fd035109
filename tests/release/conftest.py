import pytest

from tests.support.programs import find_release_1


@pytest.fixture
def old(processes):
    """`old(*arguments)` is `python -m ARGUMENTS` in release 1."""
    folder = find_release_1()
    python, env = folder / "bin" / "python", {"PYTHONPATH": folder}
    return lambda *arguments: processes.spawn(python, "-m", *arguments, env=env, cwd=folder)


@pytest.fixture
def old_client(old):
    async def call(expression):
        process = old("tests.release.beside", expression)
        assert await process.wait() == 0, process
        return process.stdout.strip()

    return call
