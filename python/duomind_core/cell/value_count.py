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
    rf"""{_SKIPPED} | (?P<open>[\[{{])(?P<first>{_NOT_AT_END})? | (?P<close>[\]}}]) | (?P<entry>,){_NOT_AT_END} | ,
    | (?P<colon>:(?=\s) | (?<=["']):) | \S(?:[^,\[\]{{}}:\#] | :(?!\s) | (?<!\s)\#)*+""",
    _FLAGS,
)


def has_more_values(text: str, limit: int) -> bool:
    """Counts the entries of lists and mappings as they are written, without expanding aliases."""
    count = position = 0
    brackets: list[str] = []
    while count <= limit and (token := (_IN_BRACKETS if brackets else _IN_BLOCK).search(text, position)):
        position, kind = token.end(), token.lastgroup
        is_pair_in_list = kind == "colon" and brackets[-1] == "["  # which is a mapping with one entry
        if kind in ("entry", "first") or is_pair_in_list:
            count += 1
        if kind in ("open", "first"):
            brackets.append(token["open"])
        elif kind == "close":
            brackets.pop()
    return count > limit
