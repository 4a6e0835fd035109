-- Where features attach to the core's scripts. A module named here is loaded only when it is called.
-- Each table is made by a function, since most scripts need few of them.

local features = {}

-- Called in this order, for a run whose header has the `field`, at each moment that is ticked:
--   offer    (ids, run, given) it is new; the hook may give false and the run that stands for it
--   store    (ids, run) its arguments are being stored
--   place    (ids, run, due) it is to join its lane; false if the hook has found it a place
--   admit    it is being claimed; the hook returns false if it has disposed of the run instead.
--            If the row says 'saving', the hook itself saves the header if it changes that
--   confirm  its claim is repeated after a lost reply; false has the worker hand it back
--   requeue  an attempt is over, and the run is to wait again
--   finish   the run has ended. If the row says 'together', it changes no other run that is running,
--            and `succeed(ids, runs)` does the same for a batch of successes
--   outlive  (id, run, gone) a run that it may have waited for is no more
--   blockers (nil, spec, found) which runs would have to end before it could start, and why
--   erase    its record is being removed
--   may_revive, revive  it is to be retried by hand; the first refuses with false and a reason
--   describe a reader asks about it; the hook adds to the view
-- A header with any of these fields is stored as `hooked`. No other run pays for this table.
function features.hooks()
  return {
    { field = 'ordered',   module = 'flow/ordering',    offer = true },
    { field = 'debounce',  module = 'flow/debounce',    offer = true },
    { field = 'watching',  module = 'cadence/looks',    admit = true },
    { field = 'needs',     module = 'needs',            admit = 'saving' },
    { field = 'unfit',     module = 'needs',            admit = 'saving' },
    { field = 'expires',   module = 'flow/expiry',      store = true, admit = true, confirm = true,
      requeue = true, finish = 'together', erase = true, revive = true },
    { field = 'order',     module = 'flow/ordering',    place = true, admit = 'saving',
      finish = 'together', outlive = true, blockers = true, erase = true, revive = true, describe = true },
    -- Before `schedule`, so that a run which is held back has consumed no wake or slot.
    { field = 'budgets',   module = 'money/budgets',    admit = true, finish = true, erase = true,
      describe = true },
    { field = 'schedule',  module = 'schedule_runs',    admit = true, requeue = true, finish = 'together' },
    { field = 'arq',       module = 'arq/inbound',      admit = true, requeue = true, finish = true },
    { field = 'arq_sent',  module = 'arq/outbound',     finish = true },
    { field = 'holds',     module = 'limits',           requeue = true, finish = 'together' },
    { field = 'key',       module = 'unique',           offer = true, finish = 'together', blockers = true },
    { field = 'after',     module = 'flow/debounce',    place = true, finish = true, outlive = true,
      blockers = true, describe = true },
    { field = 'key',       module = 'run_keys',         store = true, finish = 'together', erase = true },
    { field = 'listeners', module = 'listeners',        finish = 'together' },
    { field = 'trackers',  module = 'cadence/tracking', finish = true, erase = true },
    { field = 'awaited',   module = 'steps/calls',      finish = true },
    { field = 'inputs',    module = 'steps/durable',    admit = true, requeue = true, finish = true,
      erase = true, may_revive = true, revive = true, describe = true },
    { field = 'retrying',  module = 'retrying',         admit = true, finish = true },
    { field = 'watching',  module = 'cadence/looks',    finish = true }, -- may erase the run
    { field = 'cancel' },
    -- With no field: for every run that ends other than as a success in a batch.
    { module = 'on_failure', finish = true },
    { module = 'retrying', requeue = true },
    { module = 'flow/pauses', confirm = true },
  }
end

-- While the `key` exists, the module's `closed` is asked about each lane, and may give a reason
-- why no worker is to take from it.
function features.gates() return { { key = 'paused', module = 'flow/pauses' } } end

-- For a task whose rule has the `field`, the module's `take` stands in for `taking.longest_due`.
function features.takers()
  return { { field = 'fair', module = 'flow/turns' }, { field = 'ordered', module = 'flow/turns' } }
end

-- The module's `on_MOMENT(s, …)` is called for a schedule whose state has the `field`:
--   edit    (spec) its definition is about to be replaced
--   start   (run, event) a run of it starts, with this `dispatched` event
--   claim   (run) a worker has that run, for the first time or again
--   finish  (run, ending) that run has ended
--   save    its state is about to be stored
--   describe (view) a reader asks about it; the hook adds to the view
--   erase   it is being removed; `s` has only its id, so this needs a row with no field
function features.schedule_hooks()
  return {
    { field = 'keeps_warm', module = 'cadence/pacing',   start = true },
    { field = 'pace',       module = 'cadence/pacing',   claim = true },
    { field = 'watch',      module = 'cadence/watching', start = true, finish = true, save = true },
    { module = 'cadence/watching', edit = true, erase = true },
    { module = 'money/budgets',    edit = true, erase = true, describe = true },
    { module = 'board/readers',    erase = true },
  }
end

-- What attempts write as they end, committed in this order by the module's `commit`. Only what
-- is marked `always` is kept from an attempt that did not succeed.
function features.writes()
  return {
    { name = 'usage',     module = 'money/ledger', always = true },
    { name = 'cache',     module = 'cadence/cache',  always = true },
    { name = 'children',  module = 'children' },
    { name = 'artifacts', module = 'board/publishing' },
    { name = 'positions', module = 'board/readers' },
    { name = 'pacing',    module = 'cadence/pacing' },
  }
end

-- Kinds of schedule whose next run is set by the module's `rearm`.
function features.rearming()
  return {
    ['self-paced'] = { module = 'cadence/pacing' },
  }
end

-- Told, at the end of a script, of each type of which it has published artifacts.
function features.published() return { { module = 'steps/answers' } } end

-- Told of each task, as publish_tasks.lua has it, when a worker or scheduler starts.
function features.task_declared() return { { module = 'money/budgets' } } end

-- Called each second by one process, with trim.lua. It returns true if it has more to do.
function features.sweep()
  return {
    { module = 'reach' }, { module = 'steps/sweep' }, { module = 'run_keys' }, { module = 'retrying' },
    { module = 'flow/expiry' }, { module = 'flow/parking' },
  }
end

-- Fields of the `meta` hash that a worker is told with each claim.
function features.snapshot() return { 'board_head' } end

return features
