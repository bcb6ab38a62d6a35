"""Map a table's columns to fields: by name, then by a published layout, then by the user's corrections."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.cells.chat_request import ChatRequest
from thinkworth.runner.importing.cells.expected_answers import resembles_answer_type
from thinkworth.runner.importing.cells.structured_output import parse_response_format
from thinkworth.runner.importing.column_names import is_supplementary_column, match_columns, match_name, normalize_name
from thinkworth.runner.importing.export import is_export_header
from thinkworth.runner.importing.field_paths import add_path_column, is_subpath, list_paths, sample_values
from thinkworth.runner.importing.fields import ANSWER_FIELDS, MULTI_COLUMN_FIELDS, ColumnMapping, get_base_field
from thinkworth.runner.importing.layouts.grid import restore_first_row, suggest_headerless_mapping
from thinkworth.runner.importing.layouts.published import LAYOUTS, Layout
from thinkworth.runner.importing.mapping_suggestions import suggest_missing_fields
from thinkworth.runner.importing.table import Fix, Row, RowError, Table, quote_list, quote_text
from thinkworth.runner.importing.values import is_blank, parse_structure

_SUBSTITUTE_FIELDS = {"assertion": "answer", "rubric": "answer", "request": "question"}  # the field that each replaces
_OBJECT_FIELDS = ("request", "response_format", "variable")


@dataclass(slots=True)
class MappedColumns:
    mapping: ColumnMapping
    conflicts: dict[str, list[str]] = field(default_factory=dict)  # equally ranked columns, by field name
    dismissed: set[str] = field(default_factory=set)  # columns that the user or a layout explicitly ignores
    instruction: str = ""

    def group_by_field(self) -> dict[str, list[str]]:
        columns_by_field: dict[str, list[str]] = {}
        for column, field_name in self.mapping.items():
            if base_field := get_base_field(field_name):
                columns_by_field.setdefault(base_field, []).append(column)
        return columns_by_field

    def list_unreviewed_columns(self) -> list[str]:
        """List the ignored columns that neither the user nor a layout has dismissed."""
        return [column for column in self.list_ignored_columns() if column not in self.dismissed]

    def list_ignored_columns(self) -> list[str]:
        """List the unmapped columns, except those that are read in part through a path."""
        mapped_paths = [column for column, field_name in self.mapping.items() if field_name]
        return [column for column in self.mapping if not any(is_subpath(path, column) for path in mapped_paths)]


def map_columns(table: Table, fields: Collection[str], corrections: Mapping[str, str | None]) -> MappedColumns:
    """Map every column to one of `fields` or to None. Paths that are used become columns of `table`."""
    if table.guessed_header and any(name.startswith("Column ") and name not in table.columns for name in corrections):
        restore_first_row(table)
    mapped_columns = _infer_mapping(table, fields)
    if layout := next((layout for layout in LAYOUTS if _matches_layout(table, layout, mapped_columns, fields)), None):
        _apply_layout(table, layout, mapped_columns)
    for column, field_name in corrections.items():
        if not add_path_column(table, column):
            names = quote_list(table.columns)
            hint = f" Its nested fields are {quote_list(paths)}." if (paths := list_paths(table)) else ""
            raise UserError(f"The file has no column {quote_text(column)}. Its columns are {names}.{hint}")
        if field_name is not None and field_name not in fields:
            raise UserError(f"A column's field must be one of {', '.join(fields)} (got {quote_text(field_name)}).")
    _apply_corrections(mapped_columns, corrections)
    return mapped_columns


def validate_mapping(
    table: Table, mapped_columns: MappedColumns, required_fields: Sequence[str], answer_fixes: Sequence[Fix] = ()
) -> bool:
    """Return whether the mapping is usable. If it is not, add the causes to the table's problems.

    `answer_fixes` are offered, after the suggested columns, if only the answer is missing.
    """
    columns_by_field = mapped_columns.group_by_field()
    duplicates = {
        name: columns for name, columns in columns_by_field.items() if columns[1:] and name not in MULTI_COLUMN_FIELDS
    }
    for name, columns in (mapped_columns.conflicts | duplicates).items():
        fixes = [Fix(f"use {quote_text(column)}", dict.fromkeys(columns) | {column: name}) for column in columns[:5]]
        table.reject_file(f"The columns {quote_list(columns)} all map to {name}. Map only one of them.", fixes)
    mapped_fields = {*columns_by_field, *(_SUBSTITUTE_FIELDS.get(name) for name in columns_by_field)}
    missing_fields = [name for name in required_fields if name not in mapped_fields]
    fixes = suggest_missing_fields(table, mapped_columns.mapping, missing_fields) if missing_fields else []
    if missing_fields and table.guessed_header:
        fix = Fix("read the first row as a question, not a header", suggest_headerless_mapping(table))
        fixes.insert(0 if table.columns[0].count(" ") > 1 else len(fixes), fix)
    fixes += answer_fixes if missing_fields == ["answer"] else ()
    for name in missing_fields:
        cause = f'No column maps to {name} (got {quote_list(table.columns)}). Name a column "{name}", or map one.'
        table.reject_file(cause, fixes)
    return not (mapped_columns.conflicts or duplicates or missing_fields)


def _infer_mapping(table: Table, fields: Collection[str]) -> MappedColumns:
    paths_by_name = {column: column for column in table.columns}
    for column in list(table.columns):
        if keys := _list_record_keys(table, column, list(paths_by_name)):
            del paths_by_name[column]
            for key in keys:
                if add_path_column(table, path := f"{column}.{key}"):
                    paths_by_name[path if key in paths_by_name else key] = path
    empty_names = [name for name, path in paths_by_name.items() if all(map(is_blank, table.iter_cells(path)))]
    matches = match_columns(list(paths_by_name), fields, empty_names)
    mapping = dict.fromkeys(table.columns) | {paths_by_name[name]: target for name, target in matches.mapping.items()}
    conflicts = {target: [paths_by_name[name] for name in names] for target, names in matches.conflicts.items()}
    # A "type" column whose values do not resemble answer types is a category.
    for column in [column for column, field_name in mapping.items() if field_name == "type"]:
        names = [name for row in table.rows[:1000] if isinstance(name := row.cells.get(column), str) and name.strip()]
        if names and not any(map(resembles_answer_type, names)):
            mapping[column] = None if "category" in mapping.values() else "category"
    # These names are also used for plain text, such as a customer's request or a database schema.
    for column in [column for column, field_name in mapping.items() if field_name in _OBJECT_FIELDS]:
        if not any(_is_object_cell(cell, column, mapping[column]) for cell in table.iter_cells(column)):
            mapping[column] = None
    return MappedColumns(mapping, conflicts)


def _is_object_cell(cell: object, column: str, field_name: str | None) -> bool:
    if field_name == "request":
        return isinstance(cell, ChatRequest) or (isinstance(body := parse_structure(cell), dict) and "messages" in body)
    if normalize_name(column) == "schema":
        with suppress(RowError):
            return bool(parse_response_format(cell))
        return False
    return isinstance(cell, dict) or (isinstance(cell, str) and cell.lstrip().startswith(("{", "json_object")))


def _list_record_keys(table: Table, column: str, names: list[str]) -> list[str]:
    """List the keys of a column of objects that wrap the question or answer, as in ARC's `question.stem`."""
    records = [] if is_export_header(table.columns) else list(map(parse_structure, sample_values(table, column)))
    if not records or not all(isinstance(record, dict) for record in records):
        return []
    keys = list(dict.fromkeys(str(key) for record in records for key in record if str(key).isprintable()))[:100]
    inner_fields = match_columns([key for key in keys if len(key) > 1]).mapping.values()
    outer_fields = match_columns([name for name in names if name != column]).mapping.values()
    wraps_question = "question" in inner_fields and "question" not in outer_fields
    return keys if wraps_question or ("answer" in {*inner_fields} - {*outer_fields} and not match_name(column)) else []


def _matches_layout(table: Table, layout: Layout, mapped_columns: MappedColumns, fields: Collection[str]) -> bool:
    if layout.needs_no_answer_column and mapped_columns.group_by_field().keys() & {"answer", "assertion", "rubric"}:
        return False
    if not all(field_name is None or field_name in fields for field_name in layout.required.values()):
        return False
    if not all(any(is_subpath(path, column) for column in table.columns) for path in layout.required):
        return False
    sample_table = Table(columns=list(table.columns), rows=[Row(0, dict(row.cells)) for row in table.sample_rows()])
    return all(add_path_column(sample_table, path) for path in layout.required)


def _apply_layout(table: Table, layout: Layout, mapped_columns: MappedColumns) -> None:
    paths = {**layout.required, **layout.optional}
    mapping = {path: field_name for path, field_name in paths.items() if add_path_column(table, path)}
    # A layout overrides the fields that it maps, except for alias and distractor columns.
    retained_mapping = {
        column: field_name
        for column, field_name in mapped_columns.mapping.items()
        if field_name and not layout.ignores_other_columns and is_supplementary_column(column)
    }
    _apply_corrections(mapped_columns, retained_mapping | mapping)
    if layout.ignores_other_columns:
        mapped_columns.dismissed.update(mapped_columns.mapping)
    mapped_columns.instruction = layout.instruction
    suffix = f" Each question ends with {quote_text(layout.instruction)}" if layout.instruction else ""
    table.notes.append(f"Read in the {layout.name} layout.{suffix}")


def _apply_corrections(mapped_columns: MappedColumns, corrections: Mapping[str, str | None]) -> None:
    """Apply `corrections`, and unmap any other column that was matched to a field that they assign."""
    mapping = mapped_columns.mapping
    assigned_fields = {
        get_base_field(field_name)
        for column, field_name in corrections.items()
        # Changing how an answer column is parsed does not unmap the other answer columns.
        if not (field_name in ANSWER_FIELDS[1:] and mapping.get(column) in ANSWER_FIELDS)
    }
    for column, field_name in mapping.items():
        has_path = any(is_subpath(path, column) for path, assigned_field in corrections.items() if assigned_field)
        if field_name and (get_base_field(field_name) in assigned_fields or has_path):
            mapping[column] = None
            mapped_columns.dismissed.add(column)
    mapping.update(corrections)
    mapped_columns.dismissed.update(corrections)
    for name, columns in list(mapped_columns.conflicts.items()):
        if name in assigned_fields or corrections.keys() & columns:
            del mapped_columns.conflicts[name]
