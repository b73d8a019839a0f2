"""A JSON schema in the subset to which OpenAI holds a reply with `strict`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_KEPT = {
    *("type", "enum", "$ref", "title", "description", "pattern", "required", "additionalProperties"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"),
}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class StrictSchema:
    """Every property is required there, so an optional one becomes nullable, and `restore` takes its nulls out.

    A constraint that the subset lacks goes into the description, where the model can read it.
    """

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._optional: set[str] = set()
        self._nullable: set[str] = set()  # the properties for which null is a value in its own right
        self.schema = self._convert(schema)

    def restore(self, text: str) -> str:
        """A reply to the strict schema, as one to the original."""
        absent = self._optional - self._nullable

        def without_nulls(entries: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in entries.items() if value is not None or key not in absent}

        with suppress(ValueError, RecursionError):  # Whoever asked says what is wrong with such a reply.
            if absent:
                return json.dumps(json.loads(text, object_hook=without_nulls), ensure_ascii=False)
        return text

    def _convert(self, schema: Any) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        if "$ref" in schema:  # It may have no siblings, apart from the root's definitions.
            schema = {key: schema[key] for key in ("$ref", "$defs") if key in schema}
        strict, lacking = {}, {}
        for key, value in schema.items():
            if key in _KEPT:
                strict[key] = value
            elif key in ("properties", "$defs", "definitions"):
                strict[key] = {name: self._convert(part) for name, part in value.items()}
            elif key in ("anyOf", "oneOf"):
                strict["anyOf"] = list(map(self._convert, value))
            elif key == "items":
                strict[key] = self._convert(value)
            elif key == "const":
                strict["enum"] = [value]
            else:
                lacking[key] = value
        if "prefixItems" in schema:
            rest = [strict["items"]] if strict.get("items") else []
            strict["items"] = {"anyOf": [*map(self._convert, schema["prefixItems"]), *rest]}
        if "enum" in strict and "type" not in strict:
            types = list(dict.fromkeys(_TYPES.get(type(value), "object") for value in strict["enum"]))
            strict["type"] = types[0] if len(types) == 1 else types
        if lacking:
            strict["description"] = f"{strict.get('description', '')} {json.dumps(lacking)}".strip()
        return self._closed(strict) if "properties" in strict else strict

    def _closed(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = schema["properties"]
        for name, part in properties.items():
            if _allows_null(part):
                self._nullable.add(name)
            elif name not in schema.get("required", ()):
                self._optional.add(name)
                properties[name] = {"anyOf": [part, {"type": "null"}]}
        return {"additionalProperties": False} | schema | {"required": list(properties)}


def _allows_null(schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return bool(schema)
    return "null" in schema.get("type", ()) or any(map(_allows_null, schema.get("anyOf", ())))
