"""One module a command. Each has `add_arguments(parser)` and `execute(arguments)`, and imports little until then.

A package is a command whose modules are its subcommands.
"""
