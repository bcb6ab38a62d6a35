"""The parts of a response schema that determine how a field is compared."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

_MAX_BRANCHES = 200


class FieldSchema:
    """The subschemas that can apply to one value, with local references and unions flattened."""

    def __init__(self, root: Any, subschemas: Iterable[Any] | None = None) -> None:
        self._root = root
        self._branches: list[dict[str, Any]] = []
        self._children: dict[str | None, FieldSchema] = {}
        pending_schemas, visited_ids = [root] if subschemas is None else list(subschemas), set()
        while pending_schemas and len(self._branches) < _MAX_BRANCHES:
            if isinstance(schema := pending_schemas.pop(), dict) and id(schema) not in visited_ids:
                visited_ids.add(id(schema))
                self._branches.append(schema)
                pending_schemas += self._iterate_alternatives(schema)
        self.is_enum = any("enum" in branch or "const" in branch for branch in self._branches)
        self.is_nullable = any(
            "null" in branch.get("type", ()) or None in branch.get("enum", ()) for branch in self._branches
        )
        objects = [branch for branch in self._branches if branch.get("properties")]
        self.property_names = list(dict.fromkeys(name for branch in objects for name in branch["properties"]))
        self.required_names = {
            name for name in self.property_names if all(name in branch.get("required", ()) for branch in objects)
        }

    def get_child(self, name: str | None) -> FieldSchema:
        """Return the schema of the property `name`, or of an array's items if `name` is None."""
        if not self._branches:
            return self
        if name not in self._children:
            subschemas = (
                branch.get("items") if name is None else branch.get("properties", {}).get(name)
                for branch in self._branches
            )
            self._children[name] = FieldSchema(self._root, subschemas)
        return self._children[name]

    def _iterate_alternatives(self, schema: dict[str, Any]) -> Iterator[Any]:
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from schema.get(keyword, ())
        if "$ref" in schema:
            from referencing import Registry
            from referencing.exceptions import Unresolvable
            from referencing.jsonschema import DRAFT202012

            resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(self._root))
            with suppress(Unresolvable):  # validation reports it
                yield resolver.lookup(schema["$ref"]).contents
