-- How near Redis is to its `maxmemory`. A server that has none, or refuses INFO, is never near.

local memory = {}

local function measure()
  local ok, info = pcall(redis.call, 'INFO', 'memory')
  local function field(name)
    return ok and tonumber(string.match(info, '\n' .. name .. ':(%d+)') or '') or 0
  end
  local most = field('maxmemory')
  return most > 0 and (field('used_memory') - field('mem_not_counted_for_evict')) / most or 0
end

local share = measure()

function memory.is_tight()
  return share > 0.9
end

function memory.is_full()
  return share > 1
end

-- Whether work that adds to a full Redis may still start.
function memory.has_headroom()
  return share < 1.1
end

return memory
