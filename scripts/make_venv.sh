#!/bin/sh
# Makes .venv from the Python that is named, or else the first on PATH that will do.
# If there is none, it prints the command that installs one.
set -eu

for python in ${1:-python3 python3.14 python3.13 python3.12 python3.11}; do
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null || continue
  "$python" -c 'import ensurepip' 2> /dev/null && exec "$python" -m venv .venv
  # Debian and Ubuntu ship that part by itself.
  version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  echo "$python cannot make environments. Run: sudo apt-get install python$version-venv" >&2
  exit 1
done

echo "Dispatcher needs Python 3.11 or newer${1:+, which $1 is not}. Run this, then make again:" >&2
if [ "$(uname)" = Darwin ]; then
  echo '  brew install python@3.13' >&2
else
  # The system's own packages are too old here, or python3 would have done.
  command -v uv > /dev/null || echo '  curl -LsSf https://astral.sh/uv/install.sh | sh' >&2
  echo '  uv python install 3.13' >&2
fi
exit 1
