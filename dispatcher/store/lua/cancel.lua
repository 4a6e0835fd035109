-- Cancels runs, in the order given.
-- mode: settle
-- request: ids
-- answer: outcomes, each with nothing, or missing, ended (already), or stopping (it is running)

local endings = require('endings')
local headers = require('headers')
local states = require('states')

local function cancel(id)
  local run = headers.load(id)
  if not run then return { missing = true } end
  if not endings.cancel(id, run, 'cancelled on request') then return { ended = true } end
  return { stopping = states.of(id) == 'running' or nil }
end

local outcomes = {}
for n, id in ipairs(request.ids) do outcomes[n] = cancel(id) end
return { outcomes = outcomes }
