-- Takes the runs of a fair or ordered task.

local lanes = require('lanes')
local sorting = require('flow/sorting')
local taking = require('taking')

local turns = {}

local function task_of(lane)
  return lane.rule.alias_of or lane.task
end

-- One priority of a task can have several lanes, as by queue, and their partitions share a round.
local function group_of(claim, lane)
  if lane.suspect then return { lane } end
  local group = {}
  for _, other in ipairs(claim.lanes) do
    local is_alike = other.priority == lane.priority and task_of(other) == task_of(lane)
    if is_alike and sorting.is_sorted(other, other.rule) then
      group[#group + 1], other.is_taken = other, true
    end
  end
  return group
end

local function take_fairly(claim, lane, wanted, horizon)
  local rounds, group, goal = require('flow/rounds'), group_of(claim, lane), #claim.ids + wanted
  local name = claim.pool .. '\t' .. lane.priority .. '\t' .. task_of(lane)
  while #claim.ids < goal and not claim.is_heavy and rounds.may_go_on() do
    local due, is_whole = rounds.next_turns(name, group, horizon, goal - #claim.ids)
    if is_whole and not due[1] then break end
    local room = goal - #claim.ids
    require('partitions').take(claim, due, room, is_whole and math.floor(room / #due) or 1)
  end
  for _, each in ipairs(group) do taking.look_again(claim, lanes.reindex(each.name)) end
end

function turns.take(claim, lane, wanted)
  if lane.is_taken then return end
  local horizon = sorting.horizon(claim, task_of(lane), lane.rule)
  -- A run whose value is not known yet may be owed the next turn. But to wait for each of a steady
  -- stream of them would stop all work.
  local must_wait = horizon < 0 or (horizon < now and lane.rule.fair and not request.in_stream)
  if must_wait or not sorting.is_sorted(lane, lane.rule) then return taking.look_again(claim, now) end
  local take = lane.rule.fair and take_fairly or taking.longest_due
  take(claim, lane, wanted, horizon)
end

return turns
