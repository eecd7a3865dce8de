"""The commands, grouped by what they work on. Heavy imports wait until a command runs."""
