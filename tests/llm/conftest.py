import pytest

from tests.llm.model_server import ModelServer


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def app(make_app):
    return make_app(model="openai/org/small", prices={"org/small": {"input": 1, "output": 10}})
