"""Copies of the product with one safeguard removed. The checker has to report each."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import ROOT


@dataclass(frozen=True)
class Mutant:
    expected: str
    """The kind of violation that it must cause."""
    faults: tuple[str, ...]
    edits: tuple[tuple[str, str, str], ...]
    """A file under store/lua/, the text to replace, and its replacement."""

    def build(self, folder: Path) -> Path:
        shutil.copytree(ROOT / "dispatcher", folder / "dispatcher")
        for name, before, after in self.edits:
            path = folder / "dispatcher" / "store" / "lua" / name
            source = path.read_text(encoding="utf-8")
            if source.count(before) != 1:
                raise LookupError(f"{name} no longer has `{before}` once. Update {__file__}.")
            path.write_text(source.replace(before, after), encoding="utf-8")
        return folder


MUTANTS = {
    "token-check": Mutant(
        "double-commit",
        ("freeze",),
        (
            ("lib/commits.lua", "holders[n] == tokens[n]", "true"),
            ("exchange.lua", "not sessions.is_alive(session)", "false"),
            # This too turns a dead session away, since its record has gone.
            ("exchange.lua", "sessions.has_forgotten_a_call(session, request.answered)", "false"),
        ),
    ),
    "compare-and-advance": Mutant(
        "doubled-slot",
        ("kill", "freeze", "lose-replies"),
        (
            ("fire.lua", "state == blob(plan.state)", "true"),
            ("fire.lua", "if runs.exists(id) then", "if false then"),
            (
                "lib/schedule_runs.lua",
                "s.position, s.upcoming = run.fire_time, run.next_slot\n  --",
                "--",
            ),
        ),
    ),
    "stall-after-deaths": Mutant(
        "stalled",
        ("kill-twice",),
        (
            # Every worker empties itself for suspects, and takes them one at a time.
            (
                "lib/suspects.lua",
                "  local volunteer, is_in_trial = volunteer_of(worker.pool)\n",
                "  local volunteer, is_in_trial = worker.session, false\n",
            ),
            ("lib/suspects.lua", "local size = group_size(due)", "local size = 1"),
        ),
    ),
    "silent-schedule": Mutant(
        "stopped",
        ("cancel-and-edit",),
        (("lib/definitions.lua", "math.min(s.position, s.last_started_at or 0)", "s.position"),),
    ),
    "re-arm": Mutant(
        "stopped",
        ("kill", "freeze"),
        (
            (
                "lib/schedule_runs.lua",
                "function schedule_runs.finish(id, run, ending)\n",
                "function schedule_runs.finish(id, run, ending) "
                "if ending.status == 'lost' then return end\n",
            ),
        ),
    ),
}
