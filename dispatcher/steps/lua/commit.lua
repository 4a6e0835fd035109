-- Stores the finished steps of any number of runs, with their effects, and begins their waits.
-- mode: settle
-- request:
--   commits  each with id, token, number (counted within the attempt), inputs, and perhaps
--            entries (fields and entries by turns), values (fields and blob numbers by turns)
--            and wait (see `durable.begin_wait`)
--   writes   their effects; see lib/writes.lua
-- answer: outcomes, one for each commit: fenced, deadlock, or for a wait that is over its entry
-- attached: the value of each such wait

local headers = require('headers')
local record = require('steps/record')
local runs = require('runs')
local sessions = require('sessions')

local is_alive = {}

local function is_fenced(id, token)
  local session = sessions.read_token(token)
  if is_alive[session] == nil then is_alive[session] = sessions.is_alive(session) end
  return not is_alive[session] or redis.call('GET', key('dispatch', id)) ~= token
    or redis.call('SISMEMBER', key('cancels', session), id) == 1
end

local function make_durable(id, inputs)
  local run = headers.load(id)
  if run.inputs then return end
  run.inputs, run.needs = inputs, run.needs or 'steps'
  runs.save(id, run)
end

local function store(n, commit)
  local id, wait = commit.id, commit.wait
  local stamp, last = redis.call('HGET', record.entries(id), record.STAMP), 0
  if stamp then
    local token, number = string.match(stamp, '^(.*) (%d+)$')
    last = token == commit.token and tonumber(number) or 0
  end
  if commit.number <= last then return end -- a re-send

  local deadlock = wait and wait.children and require('steps/calls').find_deadlock(id, wait.children)
  if deadlock then return deadlock end
  if not stamp then make_durable(id, commit.inputs) end
  redis.call('HSET', record.entries(id), record.STAMP, commit.token .. ' ' .. commit.number)
  record.write(id, commit.entries or {}, commit.values or {})
  if request.writes then require('writes').commit({ n }, true) end
  if wait then require('steps/durable').begin_wait(id, wait) end
end

local function commit_one(n, commit)
  local id, wait = commit.id, commit.wait
  if is_fenced(id, commit.token) or not runs.exists(id) then return { fenced = true } end
  local deadlock = store(n, commit)
  local entry = wait and not wait.children and redis.call('HGET', record.entries(id), wait.field)
  if entry then attach(redis.call('HGET', record.values(id), wait.field)) end
  return { deadlock = deadlock, entry = entry or nil }
end

local outcomes = {}
for n, commit in ipairs(request.commits) do outcomes[n] = commit_one(n, commit) end
return { outcomes = outcomes }
