-- Collapses the enqueues that share a key into the one run that has not started.
-- If the key's run has started, a new one takes the key over, and is parked `after` it.

local audit = require('audit')
local headers = require('headers')
local lanes = require('lanes')
local parking = require('flow/parking')
local runs = require('runs')
local states = require('states')
local unique = require('unique')

local debounce = {}

local FROM_THE_LAST_ENQUEUE = {
  'queue', 'priority', 'limit', 'ordered', 'order', 'turn', 'expires', 'expires_at',
  'signature', 'unfit', 'shapes', 'redact', 'meta',
}

local function replace(id, held, new, arguments)
  if held.order then require('flow/ordering').finish(id, held) end
  for _, name in ipairs(FROM_THE_LAST_ENQUEUE) do held[name] = new[name] end
  held.debounce_until = held.debounce_until or held.enqueued_at + new.debounce_max
  held.due_at, held.key_until = math.min(now + new.debounce, held.debounce_until), now
  runs.place(held, { id }, held.due_at)
  runs.store(held, { id }, arguments)
  audit.count('runs_debounced')
end

function debounce.offer(ids, run, given)
  local holder = unique.holder(run, ids[1], given.aliases)
  local held = holder and not states.has_ended(holder) and headers.load(holder)
  if held and not states.has_started(held) and lanes.remove(held, holder) then
    replace(holder, held, run, given.arguments)
    return false, holder
  end
  if holder then unique.free(run, given.aliases) end
  run.after, run.debounce_until = held and holder or nil, now + run.debounce_max
  run.debounce, run.debounce_max = nil, nil
end

-- The hooks of a run that waits `after` another

function debounce.place(ids, run)
  parking.park(ids, run)
  return false
end

function debounce.outlive(id, run, gone)
  if run.after ~= gone then return end
  run.after = nil
  runs.save(id, run)
  parking.release_if_free(id, run)
end

-- The key goes back, or the next enqueue could start beside the run that this one waited for.
function debounce.finish(_, run)
  local before = not states.has_ended(run.after) and headers.load(run.after)
  if before and before.key then unique.take(before, run.after) end
  run.after = nil
end

function debounce.blockers(_, run, found)
  found[run.after] = 'key ' .. cjson.encode(run.key)
end

debounce.describe = parking.describe

return debounce
