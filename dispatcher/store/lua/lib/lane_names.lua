-- A lane's name is its priority, queue, task and traits. An empty queue stands for "the queue that
-- the task declares", which only workers know.

local lane_names = {}

-- A trait that this release does not know reads as a need, which none of its workers can meet.
function lane_names.parse(name)
  local priority, queue, task, keyed, suspect, ordered, rest =
    string.match(name, '^([^\t]*)\t([^\t]*)\t([^\t]*)\t(k?)(s?)(o?)(.*)$')
  local lane = {
    name = name, priority = tonumber(priority) or 0, queue = queue or '', task = task or '',
    keyed = keyed == 'k', suspect = suspect == 's', ordered = ordered == 'o',
  }
  if rest and rest ~= '' then
    local unfit, needs = string.match(rest, '^(![!%x]*)%+?(.*)')
    needs = needs or string.match(rest, '^%+?(.*)')
    lane.unfit, lane.needs = unfit, needs ~= '' and needs or nil
  end
  return lane
end

return lane_names
