"""The `guardian` command, one module a subcommand."""
