-- The leader needs the same rule for grids: a test holds model/jitter.py equal to this.

local jitter = {}

local PRIME = 2147483647

-- A delay below `spread`, fixed by a schedule's seed and the slot.
function jitter.delay(seed, slot, spread)
  local mixed = (slot % PRIME + seed) % PRIME
  for _ = 1, 3 do mixed = mixed * 48271 % PRIME end
  return math.floor(mixed / PRIME * spread)
end

return jitter
