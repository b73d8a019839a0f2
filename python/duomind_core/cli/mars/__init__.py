"""The subcommands of `duomind mars`."""
