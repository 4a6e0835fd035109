-- Stores the finished steps of any number of runs, with their effects, and begins their waits.
-- mode: settle
-- request:
--   call     a number that is higher than that of any earlier call for the same attempts
--   commits  each a list: id, token, inputs, a wait (see `durable.begin_wait`) or false, and then
--            for each entry its field, itself, and the blob of its value or false
--   writes   their effects; see lib/writes.lua
-- answer: outcomes, for each commit that has one: n, and fenced, deadlock, or the entry of a wait
--   that is already over
-- attached: the value of each such wait

local record = require('steps/record')
local sessions = require('sessions')

local commits = request.commits

-- By token: false if its session is dead, or else the runs that it has been asked to cancel.
local cancelled = {}

local function is_fenced(id, token, holder)
  if cancelled[token] == nil then
    local session = sessions.read_token(token)
    cancelled[token] = sessions.is_alive(session) and {}
    for _, each in ipairs(cancelled[token] and redis.call('SMEMBERS', key('cancels', session)) or {}) do
      cancelled[token][each] = true
    end
  end
  return holder ~= token or not cancelled[token] or cancelled[token][id]
end

local function make_durable(id, inputs)
  local run = require('headers').load(id)
  if run and not run.inputs then
    run.inputs, run.needs = inputs, run.needs or 'steps'
    require('runs').save(id, run)
  end
  return run
end

local function has_writes(n)
  for _, packed in pairs(request.writes or {}) do
    if packed.counts[n] > 0 then return true end
  end
end

-- Entries can be written again. Effects and waits cannot, so they leave a stamp.
local is_resent = {}

local function is_new(id, token)
  if is_resent[id] == nil then
    local entries = record.entries(id)
    local stamped, call = string.match(redis.call('HGET', entries, record.STAMP) or '', '(.*) (.*)')
    is_resent[id] = stamped == token and tonumber(call) >= request.call
    if not is_resent[id] then redis.call('HSET', entries, record.STAMP, token .. ' ' .. request.call) end
  end
  return not is_resent[id]
end

local function commit_one(n, holder)
  local commit = commits[n]
  local id, token, inputs, wait = unpack(commit, 1, 4)
  if is_fenced(id, token, holder) then return { fenced = true } end
  local deadlock = wait and wait.children and require('steps/calls').find_deadlock(id, wait.children)
  if deadlock then return { deadlock = deadlock } end
  local entries = record.entries(id)
  if redis.call('EXISTS', entries) == 0 and not make_durable(id, inputs) then return { fenced = true } end

  for i = 5, #commit, 3 do
    redis.call('HSET', entries, commit[i], commit[i + 1])
    if commit[i + 2] then redis.call('HSET', record.values(id), commit[i], blob(commit[i + 2])) end
  end
  if (wait or has_writes(n)) and is_new(id, token) then
    if request.writes then require('writes').commit({ n }, true) end
    if wait then require('steps/durable').begin_wait(id, wait) end
  end
  local entry = wait and not wait.children and redis.call('HGET', entries, wait.field)
  if not entry then return end
  attach(redis.call('HGET', record.values(id), wait.field))
  return { entry = entry }
end

local dispatch, keys, outcomes = key('dispatch', ''), {}, {}
for n, commit in ipairs(commits) do keys[n] = dispatch .. commit[1] end
for n, holder in ipairs(redis.call('MGET', unpack(keys))) do
  local outcome = commit_one(n, holder)
  if outcome then outcome.n, outcomes[#outcomes + 1] = n, outcome end
end
return { outcomes = outcomes }
