#!/usr/bin/env bash
# Runs the tests that depend on versions at one end of what pyproject.toml allows:
#   oldest   the oldest Python, with every extra, and each dependency at its lower bound
#   newest   the newest Python and redis-py, and the next sentry-sdk
# Further arguments go to pytest. PYTHON=... names another Python to try.
set -euo pipefail
cd "$(dirname "$0")/.."

end=${1:-}
if [ "$end" != oldest ] && [ "$end" != newest ]; then
  echo "Usage: $0 oldest|newest [pytest's arguments]" >&2
  exit 2
fi
shift

find_python="from tests.support.programs import find_program; print(find_program('$end-python'))"
python=${PYTHON:-$(INSTALL_ON_DEMAND=1 .venv/bin/python -c "$find_python")}
bin=.venv-$end/bin
.venv/bin/uv venv --quiet --clear --python "$python" ".venv-$end"
pip() { .venv/bin/uv pip "$1" --quiet --python "$bin/python" "${@:2}"; }

# Both ends: types and annotations, memory://, HTTP, the command line and a real worker.
tests=(
  tests/tasks/test_{arguments,enqueueing}.py
  tests/http/test_bad_input.py
  tests/http/test_openapi.py::test_document_names_no_outside_address_and_describes_the_token
  tests/commands/test_starting.py::test_the_starter_app_runs_what_the_command_line_enqueues
  tests/operations/test_{runs_command,tracing}.py
  tests/dashboard/test_dev.py::test_reloading_follows_the_app_to_another_namespace
  tests/llm/test_model_agents.py
  tests/release/test_public_api.py
)
if [ "$end" = oldest ]; then
  # Resolved first and alone, so that no test tool can raise one of ours.
  pip compile pyproject.toml --all-extras --resolution lowest-direct \
    --output-file .venv-oldest/pins.txt
  pip install --requirement .venv-oldest/pins.txt --editable . --group test-core
  tests+=(
    tests/schedules/test_cron.py tests/taskfile tests/arq/test_manual.py
    tests/handlers/test_whole_arguments.py tests/money/test_prices.py tests/board/test_semantic.py
    tests/operations/test_process_flags.py::test_bad_flags_stop_a_worker_before_it_starts
  )
else
  # Without arq, which rules out the newest redis-py.
  pip install --editable '.[django,web,llm,prices,otel]' --group test-core
  pip install --prerelease allow 'sentry-sdk>=3.0.0a1'
  "$bin/python" -c 'import redis; assert redis.VERSION >= (6,), redis.VERSION'
  tests+=(
    tests/topologies/test_{cluster,credentials,sentinel,servers,urls}.py
    tests/faults/test_broken_links.py
    tests/handlers/test_{containment,forks,sentry}.py
  )
fi

"$bin/python" -c 'import platform, redis; print("Python", platform.python_version(), "redis-py", redis.__version__)'
INSTALL_ON_DEMAND=1 "$bin/pytest" -q "$@" "${tests[@]}"
