"""`python -m duomind_core` is the `duomind` command."""

from duomind_core.cli.main import main

raise SystemExit(main())
