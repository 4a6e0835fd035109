"""The OpenAPI document is true, and no request made from it causes a server error."""

import re
import sys
from pathlib import Path

from tests.http.fleet import TOKEN

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
# Waiting is tested elsewhere, and known ids get past the 404 to the code behind it.
CONFIGURATION = """
[parameters]
"query.wait" = "0"

[[operations]]
include-path-regex = "^/v1/schedules/.*/"
parameters = { "path.id" = "known" }
"""


async def test_schemathesis_finds_no_fault(app, http, web, processes, tmp_path):
    await app.schedules.put("known", "echo", cron="@yearly")
    paths = (await http.get("/openapi.json")).json()["paths"]
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    run = processes.spawn(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{web.url}/openapi.json", "--header", f"Authorization: Bearer {TOKEN}"),
        *("--checks", ",".join(CHECKS), "--phases", "examples,fuzzing", "--max-examples", 15),
        *("--generation-deterministic", "--suppress-health-check", "all", "--no-color"),
        *("--include-path-regex", "^/(v1|metrics|healthz|readyz)", "--request-timeout", 60),
        cwd=tmp_path,
    )
    assert await run.wait(170) == 0, run.stdout
    operations = sum(len(paths[path]) for path in paths if not path.startswith("/dashboard"))
    assert re.search(rf"Tested: {operations}\b", run.stdout), run.stdout


async def test_document_names_no_outside_address_and_describes_the_token(http):
    response = await http.get("/openapi.json")
    assert not re.search("https?://", response.text)
    assert response.json()["paths"]["/v1/runs"]["post"]["security"] == [{"HTTPBearer": []}]
    assert (await http.get("/docs")).status_code == 404
