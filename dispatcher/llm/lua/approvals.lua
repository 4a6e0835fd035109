-- Reads the approvals that runs have asked for and still need. Each is a step, 'approval TOKEN'.
-- mode: read
-- request: a run_id, or a token (for those of its run), or else count (of runs) and perhaps cursor
-- answer: asked: { task, entry, has_answers }, and perhaps cursor, or the token's run_id
-- attached: the value of each step

local headers = require('headers')
local record = require('steps/record')
local states = require('states')
local streams = require('board/streams')

local MOST_FIELDS, MOST_BYTES = 20000, 4 * 1024 * 1024

local waiting = key('awaiting', 'ApprovalAnswered')
local asked, fields, bytes = {}, 0, 0

local function first_after_tab(index, token)
  local from, to = '(' .. token .. '\t', '(' .. token .. '\n'
  local member = redis.call('ZRANGE', index, from, to, 'BYLEX', 'LIMIT', 0, 1)[1]
  return member and string.match(member, '\t(.*)$')
end

local function run_of(token)
  local id = first_after_tab(waiting, token)
  if id then return id end
  local indexed = first_after_tab(key('board_correlated', 'ApprovalRequested'), token)
  if not indexed then return nil end
  local artifact = string.format('%d-%d', streams.split(indexed))
  local entry = redis.call('XRANGE', key('board', 'ApprovalRequested'), artifact, artifact)[1]
  local run_id = entry and (decode(entry[2][6]) or {}).run_id
  return type(run_id) == 'string' and run_id or nil
end

local function is_over(id, token)
  local wait = decode(redis.call('HGET', record.entries(id), 'wait_for\tApprovalAnswered ' .. token .. '\t0'))
  return wait and wait[4] ~= 'cancelled'
end

local function read_run(id)
  local run = headers.load(id)
  if not run or select(2, states.of(id)) then return end
  for _, field in ipairs(redis.call('HKEYS', record.entries(id))) do
    local token = string.match(field, '^step\tapproval (%x+)\t0$')
    local value = token and #token == 32 and not is_over(id, token)
      and redis.call('HGET', record.values(id), field)
    if value then
      attach(value)
      bytes = bytes + #value
      asked[#asked + 1] = {
        task = run.task,
        entry = redis.call('HGET', record.entries(id), field),
        has_answers = first_after_tab(key('board_correlated', 'ApprovalAnswered'), token) ~= nil,
      }
    end
    fields = fields + 1
  end
end

if request.run_id or request.token then
  local id = request.run_id or run_of(request.token)
  if id then read_run(id) end
  return { asked = asked, run_id = id }
end

local from = request.cursor and '(' .. request.cursor .. '\n' or '-'
local members = redis.call('ZRANGE', waiting, from, '+', 'BYLEX', 'LIMIT', 0, request.count + 1)
for i, member in ipairs(members) do
  local token, id = string.match(member, '^(.-)\t(.*)$')
  read_run(id)
  if members[i + 1] and (i == request.count or fields > MOST_FIELDS or bytes > MOST_BYTES) then
    return { asked = asked, cursor = token }
  end
end
return { asked = asked }
