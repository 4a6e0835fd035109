-- Returns a run's ending, or arranges for a notice when it has one.
-- mode: settle
-- request: id, listener
-- answer: missing, or status
-- attached: the result, if it has ended

local headers = require('headers')
local listeners = require('listeners')
local runs = require('runs')
local states = require('states')

local id = request.id
local run = headers.load(id)
if not run then return { missing = true } end
local status, ended_at = states.of(id)
if ended_at then
  attach(redis.call('HGET', key('results'), id))
  return { status = status }
end

if listeners.add(run, request.listener) then runs.save(id, run) end
return { status = status }
