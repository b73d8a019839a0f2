"""The subcommands of `duomind calibrate`."""
