"""The Django project in project/, on a real PostgreSQL. Django runs only in other processes."""

import json
import sys
from pathlib import Path

import psycopg
import pytest

from tests.support.postgres import USER, PostgresServer
from tests.support.servers import HOST

PROJECT = Path(__file__).with_name("project")


class Site:
    """Each has a database of its own, named as the test's namespace."""

    def __init__(self, postgres, processes, name):
        self.python = sys.executable
        self.database = {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": HOST,
            "PORT": postgres.port,
            "USER": USER,
            "NAME": name,
        }
        self._postgres, self._processes, self._name = postgres, processes, name

    def start(self, *arguments, cwd=PROJECT, **env):
        """`python ARGUMENTS`, in the project."""
        database = json.dumps(self.database)
        env = {"DJANGO_SETTINGS_MODULE": "mysite.settings", "SHOP_DATABASE": database, **env}
        return self._processes.spawn(self.python, *arguments, cwd=cwd, env=env)

    def worker(self, *flags, app="mysite.dispatch:app", **env):
        return self.start("-m", "dispatcher", "worker", app, "--process-slots=1", *flags, **env)

    def sql(self, query, *values, dbname=None):
        with psycopg.connect(
            self._postgres.url, dbname=dbname or self._name, autocommit=True
        ) as db:
            cursor = db.execute(query, values or None)
            return [row[0] for row in cursor] if cursor.description else None

    def connections(self, expression="pid"):
        query = "FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"
        return self.sql(f"SELECT {expression} {query}", self._name, dbname="postgres")

    def new_order(self):
        return self.sql("INSERT INTO shop_order (item, confirmed_by) VALUES ('', '') RETURNING id")[
            0
        ]


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer(fsync="off") as server:
        yield server


@pytest.fixture
def site(postgres, processes, namespace):
    site = Site(postgres, processes, namespace)
    site.sql(f'CREATE DATABASE "{namespace}"', dbname="postgres")
    site.sql("CREATE TABLE shop_order (id bigserial PRIMARY KEY, item text, confirmed_by text)")
    return site
