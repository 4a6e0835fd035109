"""Pure rules: no I/O and no clock. Whatever needs the time takes `now` as a value."""
