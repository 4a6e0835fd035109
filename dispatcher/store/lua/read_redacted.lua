-- The arguments that workers and schedulers have declared to be redacted.
-- mode: read
-- request: task
-- answer: names

return { names = require('headers').redacted(request.task) or {} }
