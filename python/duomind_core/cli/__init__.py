"""The `duomind` command."""
