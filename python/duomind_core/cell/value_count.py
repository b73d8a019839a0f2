"""Counts a YAML text's values without the parser, which would take seconds to find that there are too many."""

import re

# A comment, a quoted text, an anchor or a tag. Nothing in them is a value of its own.
_SKIPPED = r"""\#.* | "(?:[^"\\]|\\[\s\S])*+"? | '[^']*+'? | [&!][^\s,\[\]{}]*+"""
_BLOCK_TEXT = r"[|>].*\n(?:[ ]*+\r?\n)*+(?P<indent>[ ]++).*(?:\n(?:(?P=indent).*|[ ]*+\r?$))*+"
_NOT_AT_END = r"(?!\s*+[\]}])"
_FLAGS = re.VERBOSE | re.MULTILINE

# Outside brackets, a plain text may hold commas and brackets.
_IN_BLOCK = re.compile(
    rf"""{_SKIPPED} | {_BLOCK_TEXT} | (?P<open>[\[{{])(?P<first>{_NOT_AT_END})? | (?P<entry>[-:])(?=\s)
    | \S(?:[^\n:\#] | :(?!\s) | (?<!\s)\#)*+""",
    _FLAGS,
)
_IN_BRACKETS = re.compile(
    rf"""{_SKIPPED} | (?P<open>[\[{{])(?P<first>{_NOT_AT_END})? | (?P<close>[\]}}]) | (?P<entry>,){_NOT_AT_END} | [,:]
    | \S(?:[^,\[\]{{}}:\#] | :(?!\s) | (?<!\s)\#)*+""",
    _FLAGS,
)


def has_more_values(text: str, limit: int) -> bool:
    """Counts the entries of lists and mappings as they are written, without expanding aliases."""
    count = depth = position = 0
    while count <= limit and (token := (_IN_BRACKETS if depth else _IN_BLOCK).search(text, position)):
        position, kind = token.end(), token.lastgroup
        count += kind in ("entry", "first")
        depth += (kind in ("open", "first")) - (kind == "close")
    return count > limit
