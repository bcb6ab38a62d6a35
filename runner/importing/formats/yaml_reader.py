"""Read YAML from parser events, so that `no` and `1:30` remain strings and alias expansion is bounded."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.layouts.documents import read_document
from thinkworth.runner.importing.table import Table
from thinkworth.runner.importing.values import PlainScalar, Record

_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(slots=True)
class _OpenNode:
    """A sequence or mapping whose end event has not been parsed yet."""

    anchor: str | None = None
    line: int = 0
    start_count: int = 0
    child_depth: int = 0  # maximum nesting depth of `items`
    items: list[Any] = field(default_factory=list)


def read_yaml(text: str) -> Table:
    try:
        documents = [document for document in _parse_documents(text) if document is not None]
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the parser looks ahead, and may reach its own limit first
            raise limits.NESTING.build_error() from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with spaces, and quote any text that contains a colon."
        raise UserError(f"Line {line}: invalid YAML ({error.problem}). {hint}") from None
    except yaml.YAMLError:
        raise UserError("The file contains a control character, which YAML does not allow. Remove it.") from None
    return read_document(documents[0] if len(documents) == 1 else documents, Table(unit="line", is_flat=False))


def _parse_documents(text: str) -> list[Any]:
    stack = [_OpenNode()]
    anchors: dict[str, tuple[Any, int, int]] = {}  # (value, value count, nesting depth)
    value_count = 0
    event: Any
    for event in iter(yaml.CBaseLoader(text).get_event, None):
        event_type, value, node_size, depth = type(event), None, 1, 0
        if event_type is yaml.ScalarEvent:
            anchor = event.anchor
            value = event.value if event.style else None if event.value in _NULLS else PlainScalar(event.value)
            node_size += len(event.value) // 100  # weight by length, to bound aliases to long strings
            value_count += node_size
        elif event_type is yaml.MappingStartEvent or event_type is yaml.SequenceStartEvent:
            limits.NESTING.check_value(len(stack))
            stack.append(_OpenNode(event.anchor, event.start_mark.line + 1, value_count))
            value_count += 1
            continue
        elif event_type is yaml.MappingEndEvent or event_type is yaml.SequenceEndEvent:
            node = stack.pop()
            anchor, node_size, depth = node.anchor, value_count - node.start_count, node.child_depth + 1
            value = _build_record(node) if event_type is yaml.MappingEndEvent else node.items
        elif event_type is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise yaml.MarkedYAMLError(problem="an alias comes before its anchor ends", problem_mark=event.end_mark)
            anchor, (value, node_size, depth) = None, anchors[event.anchor]
            limits.NESTING.check_value(len(stack) - 1 + depth)
            value_count += node_size
        else:
            continue
        limits.CELLS.check_value(value_count)
        if anchor:
            anchors[anchor] = (value, node_size, depth)
        stack[-1].child_depth = max(stack[-1].child_depth, depth)
        stack[-1].items.append(value)
    return stack[0].items


def _build_record(mapping: _OpenNode) -> Record:
    keys = mapping.items[::2]
    if not all(isinstance(key, str) for key in keys):
        raise UserError(f"Line {mapping.line}: a key is not a string. Quote any text that starts with a bracket.")
    record = Record(list(zip(map(str, keys), mapping.items[1::2], strict=True)), mapping.line)
    merge_sources = record.pop("<<", [])
    for defaults in merge_sources if isinstance(merge_sources, list) else [merge_sources]:
        if isinstance(defaults, dict):
            record.update({key: value for key, value in defaults.items() if key not in record})
    return record
