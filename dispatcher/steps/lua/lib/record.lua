-- A durable run's record: a hash of entries, and one of their values. steps/record.py has the forms.

local record = {}

-- The field that tells which call was the last to commit effects or begin a wait.
record.STAMP = ''

function record.entries(id)
  return key('steps', id)
end

function record.values(id)
  return key('step_values', id)
end

function record.forget(id, field)
  redis.call('HDEL', record.entries(id), field)
  redis.call('HDEL', record.values(id), field)
end

-- Returns the kind and the name.
function record.split(field)
  return string.match(field, '^([%a_]+)\t(.*)\t%d+$')
end

-- The steps and waits, in no order, each with the fields of `StepInfo`.
function record.describe(id)
  local stored, steps = redis.call('HGETALL', record.entries(id)), {}
  for i = 1, #stored, 2 do
    local kind, name = record.split(stored[i])
    local entry = kind and decode(stored[i + 1])
    if entry and entry[1] then
      steps[#steps + 1] = {
        kind = kind, name = name, order = entry[1], started_at = entry[2], ended_at = entry[3],
        status = entry[4], failures = entry[5], error = entry[6],
      }
    end
  end
  return steps
end

return record
