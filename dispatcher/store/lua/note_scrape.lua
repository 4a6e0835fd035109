-- Notes that `web` has served the fleet's metrics, so that the leader does not serve them too.
-- The note outlasts the next scrape that is to be expected, and little more: the leader takes over
-- soon after `web` has gone, and a single look by hand silences it only briefly.
-- mode: settle

local SHORTEST, LONGEST_INTERVAL = 15000, 130000

local interval = now - tonumber(redis.call('HGET', key('scraped'), 'at') or 0)
local lasts = interval <= LONGEST_INTERVAL and math.max(SHORTEST, 2 * interval) or SHORTEST
local ends_at = math.max(now + lasts, tonumber(redis.call('HGET', key('scraped'), 'ends_at') or 0))
redis.call('HSET', key('scraped'), 'at', now, 'ends_at', ends_at)
redis.call('PEXPIRE', key('scraped'), 2 * LONGEST_INTERVAL)
