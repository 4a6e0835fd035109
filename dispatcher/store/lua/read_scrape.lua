-- Whether `web` is being scraped for the fleet's metrics. See note_scrape.lua.
-- mode: read
-- answer: scraped

return { scraped = tonumber(redis.call('HGET', key('scraped'), 'ends_at') or 0) > now }
