std = 'lua51'
max_line_length = 110
read_globals = {
  'ARGV', 'KEYS', 'cjson', 'redis',
  -- From dispatcher/store/lua/prelude.lua
  'attach', 'blob', 'decode', 'defer', 'key', 'now', 'virtual_now',
}
globals = { 'reply', 'request' }

-- Its locals are there for the files that follow it.
files['dispatcher/store/lua/prelude.lua'] = { read_globals = { 'FORMAT', 'WRITES' }, ignore = { '2[134]1', '311' } }
