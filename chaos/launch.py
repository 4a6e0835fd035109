"""`python -m chaos.launch SECONDS MODULE ...` runs a module with a clock that is that far off."""

import runpy
import sys
import time

import time_machine

import chaos.history  # noqa: F401 - notes the true time first

if __name__ == "__main__":
    skew, *sys.argv = sys.argv[1:]
    if float(skew):
        time_machine.travel(time.time() + float(skew), tick=True).start()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
