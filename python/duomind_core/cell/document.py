"""Reads one YAML 1.2 file into plain data, within fixed limits."""

import re
import unicodedata
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import Reader

from duomind_core.cell.value_count import has_more_values
from duomind_core.errors import CellError

MAX_BYTES = 512 * 1024
MAX_DEPTH = 16
MAX_VALUES = 100_000  # with every alias expanded

_TAG = "tag:yaml.org,2002:"
# What pasted text brings, and the parser's own message does not name.
_FOREIGN = {
    "\N{NO-BREAK SPACE}": "a no-break space, which YAML does not count as a space",
    r"^ *```": "a Markdown fence, which must be removed",
    r"^[ \t]*/[/*]|, +// ": "a comment that does not start with #",
}


class Unquoted(str):
    """A number or boolean as it was typed. As a name, `007` must stay `007`; as a number, it is `value`."""

    value: bool | int | float

    def __repr__(self) -> str:
        return str(self)


def join_key(parent: str, child: object) -> str:
    return f"{parent}.{child}" if parent else str(child)


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", _whole_characters(text))


def _whole_characters(text: str) -> str:
    """JSON escapes a character past U+FFFF as a pair of surrogates, which the YAML parser leaves apart."""
    try:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le")
    except UnicodeDecodeError as error:
        code = int.from_bytes(error.object[error.start : error.start + 2], "little")
        raise ValueError(f"holds \\u{code:04x}, which is half of a surrogate pair, and no character") from None


def read_document(path: Path, *, required: str = "`version` and `arms`") -> dict[str, Any]:
    """The file's top-level mapping. Its keys, at every depth, are text. `required` is for error messages."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CellError("", f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise CellError("", f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB")

    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        if has_more_values(Reader(content).buffer, MAX_VALUES):
            raise CellError("", f"{path} has more than the limit of {MAX_VALUES:,} values")
        root = yaml.compose(content)
    except MaxDepthExceededError:
        raise CellError("", f"{path} is nested deeper than the limit of {MAX_DEPTH} levels") from None
    except MarkedYAMLError as error:
        raise CellError("", f"{path}, {_explain(error)}") from None
    except (YAMLError, AssertionError) as error:  # ruamel asserts on a %YAML version that it does not know
        raise CellError("", f"{path} is not YAML 1.2 in UTF-8: {str(error).splitlines()[0]}") from None

    data = None if root is None else _Expansion(yaml).convert(root, "", 0)
    if data is None:
        raise CellError("", f"{path} is empty; it needs {required}")
    if not isinstance(data, dict):
        raise CellError("", f"{path} must hold a mapping with the keys {required}")
    return data


def _explain(error: MarkedYAMLError) -> str:
    mark, opened = error.problem_mark, error.context_mark
    cause = f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}"
    if opened:
        cause += f" ({error.context} from line {opened.line + 1})"
    for pattern, what in _FOREIGN.items():
        if found := re.search(pattern, mark.buffer, re.MULTILINE):
            line = mark.buffer.count("\n", 0, found.start()) + 1
            return f"{cause}; line {line} holds {what}"
    return cause


class _Expansion:
    """Turns nodes into data. Unlike the library's constructor, it knows the dotted key and counts what aliases cost."""

    def __init__(self, yaml: YAML) -> None:
        self._constructor = yaml.constructor
        self._values = 0

    def convert(self, node: Node, key: str, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise CellError(key, f"the file expands to more than the limit of {MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise CellError(key, f"aliases nest deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(node, MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, SequenceNode):
            return [self.convert(item, join_key(key, index), depth + 1) for index, item in enumerate(node.value)]
        return self._scalar(node, key)

    def _mapping(self, node: Node, key: str, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for name_node, value_node in node.value:
            line = name_node.start_mark.line + 1
            if not isinstance(name_node.value, str):
                raise CellError(key, f"the key on line {line} must be plain text")
            try:
                name = normalized(name_node.value)
            except ValueError as error:
                raise CellError(key, f"the key on line {line} {error}") from None
            if name in lines:
                raise CellError(join_key(key, name), f"duplicate key, on lines {lines[name]} and {line}")
            lines[name] = line
            value = self.convert(value_node, join_key(key, name), depth)
            if name_node.tag != _TAG + "merge":
                own[name] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise CellError(join_key(key, name), "only mappings can be merged")
                merged = source | merged
        return merged | own

    def _scalar(self, node: Node, key: str) -> str | None:
        kind = str(node.tag).removeprefix(_TAG)
        if kind == "null":
            return None
        if kind in ("str", "timestamp"):
            try:
                return _whole_characters(node.value)
            except ValueError as error:
                raise CellError(key, str(error)) from None
        if kind not in ("bool", "int", "float"):
            raise CellError(key, f"the tag {node.tag} is not supported")
        text = Unquoted(node.value)
        try:
            text.value = self._constructor.construct_object(node)
        except (ValueError, LookupError):
            return str(node.value)
        return text
