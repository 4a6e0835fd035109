#!/usr/bin/env bash
# Installs a built wheel, and then the last commit by git URL, each into a clean environment outside
# the checkout, and runs a task from a folder that has its own handlers.py and workers.py.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
uv=$root/.venv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$uv" build --quiet --wheel --out-dir dist "$root"
"$root/.venv/bin/python" - dist/*.whl <<'PYTHON'
import sys, zipfile
tops = {name.split("/")[0] for name in zipfile.ZipFile(sys.argv[1]).namelist()}
strays = {top for top in tops if top != "dispatcher" and not top.endswith(".dist-info")}
sys.exit(f"The wheel must ship only dispatcher/, but has {sorted(strays)}" if strays else 0)
PYTHON

mkdir project
cat > project/workers.py <<'PYTHON'
GREETING = "hello"
PYTHON
cat > project/handlers.py <<'PYTHON'
import asyncio

import workers
from dispatcher import Context, Dispatcher

app = Dispatcher("memory://")


@app.task
async def greet(ctx: Context, name: str) -> str:
    return f"{workers.GREETING} {name}"


app.schedule("greeting", greet, args={"name": "schedule"}, every="1h")


async def main() -> None:
    async with app:
        run = await greet.enqueue("world")
        await app.run_until_idle()
        print(await run.result(timeout=30))


if __name__ == "__main__":
    asyncio.run(main())
PYTHON

for source in "$scratch"/dist/*.whl "git+file://$root"; do
  "$uv" venv --quiet --clear --python "$root/.venv/bin/python" env
  "$uv" pip install --quiet --python env/bin/python "$source"
  (
    cd project
    test "$(../env/bin/python handlers.py)" = "hello world"
    ../env/bin/dispatcher check handlers:app | grep greeting > /dev/null
  )
  echo "Installed and ran ${source##*/}"
done
