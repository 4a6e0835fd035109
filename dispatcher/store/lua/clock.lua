-- Reads the clock, or sets the virtual one that the test harness runs on.
-- mode: read
-- request: set
-- answer: now

if request.set then redis.call('HSET', key('meta'), 'clock', request.set) end
return { now = request.set or now }
