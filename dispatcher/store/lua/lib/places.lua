-- Reads the lanes and lines a page at a time, since there can be any number of them.

local headers = require('headers')
local hooks = require('hooks')
local lanes = require('lanes')
local lines = require('lines')
local pools = require('pools')
local readiness = require('readiness')

local places = {}

local PAGE = 500

local function describe(place, count, due)
  place.waiting, place.due = count, due
  place.has_worker = pools.find(pools.rule_for, place) ~= nil
  place.unmet_need = pools.unmet_need(place)
  place.paused = hooks.closed(place) ~= nil
  place.ready = due > 0 and not place.paused and readiness.count(place, due) or 0
  place.queue = headers.queue_of(place)
  return place
end

local function add_lanes(rows, cursor)
  local following, index = unpack(redis.call('ZSCAN', key('lanes'), cursor, 'COUNT', PAGE))
  for i = 1, #index, 2 do
    local lane, head = lanes.parse(index[i]), tonumber(index[i + 1])
    lane.next_due = head < lanes.NEVER and head or nil
    rows[#rows + 1] = describe(lane, lanes.count_waiting(lane), lanes.count_due(lane))
  end
  return tostring(following)
end

local function add_lines(rows, cursor)
  local following, found = lines.scan(cursor, PAGE)
  for _, line in ipairs(found) do
    local count = lines.length(line.name)
    if count > 0 then rows[#rows + 1] = describe(line, count, 0) end
  end
  return following
end

-- Returns rows, which may repeat earlier ones, and the `cursors` for the next page if there is one.
function places.page(cursors)
  local rows, following = {}, {}
  for name, add in pairs({ lanes = add_lanes, lines = add_lines }) do
    local cursor = not cursors and '0' or cursors[name]
    cursor = cursor and add(rows, cursor)
    following[name] = cursor ~= '0' and cursor or nil
  end
  return rows, next(following) and following
end

return places
