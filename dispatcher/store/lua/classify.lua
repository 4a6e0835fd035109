-- Moves waiting runs to where the values of their concurrency keys put them.
-- mode: settle
-- request: lane (that they are in), runs: each an id, and the fields that its header is to get

local classifying = require('classifying')
local lanes = require('lanes')

for _, each in ipairs(request.runs) do classifying.move(request.lane, nil, each[1], each[2]) end
lanes.reindex(request.lane)
