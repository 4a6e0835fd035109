import pytest

from tests.shepherd.github_server import REPOSITORY, TOKEN, GitHubServer


@pytest.fixture(autouse=True)
def github(monkeypatch):
    with GitHubServer() as server:
        monkeypatch.setenv("SHEPHERD_API_URL", server.url)
        monkeypatch.setenv("SHEPHERD_REPOSITORY", REPOSITORY)
        monkeypatch.setenv("SHEPHERD_TOKEN", TOKEN)
        yield server
