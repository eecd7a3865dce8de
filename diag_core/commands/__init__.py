"""One file a command, or a few that belong together. Heavy imports wait until a command runs."""
