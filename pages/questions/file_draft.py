"""An unsaved question file and the user's corrections to its column mapping."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import streamlit as st

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.fields import MULTI_COLUMN_FIELDS, ColumnMapping, get_base_field
from thinkworth.runner.importing.questions import ImportPreview, preview_questions
from thinkworth.runner.importing.table import Fix

IGNORED = "(ignore)"


@dataclass
class FileDraft:
    """An unsaved file. Its parse result is cached until `sheet`, `corrections` or `sample_size` changes."""

    filename: str
    data: bytes
    sheet: str | None = None
    corrections: ColumnMapping = field(default_factory=dict)
    sample_size: int | None = None
    is_inherited: bool = True  # `sheet` and `corrections` may have been chosen for an earlier file
    result: ImportPreview | str | None = None  # the cached preview, or the parse error's message
    displayed_mapping: ColumnMapping = field(default_factory=dict)
    path_error: str = ""

    def load_preview(self) -> ImportPreview | str:
        if self.result is None:
            try:
                self.result = self._read_with_inherited_mapping() if self.is_inherited else self._read_file()
                self.is_inherited, self.displayed_mapping = False, self.result.mapping
            except UserError as error:
                self.result = str(error)
        return self.result

    def _read_file(self) -> ImportPreview:
        return preview_questions(self.data, self.filename, self.corrections, self.sheet, self.sample_size)

    def _read_with_inherited_mapping(self) -> ImportPreview:
        """Parse the file with an earlier file's `sheet` and `corrections`, dropping those that do not apply."""
        default_preview = preview_questions(self.data, self.filename, None, None, self.sample_size)
        if self.sheet in default_preview.sheets:
            default_preview = preview_questions(self.data, self.filename, None, self.sheet, self.sample_size)
        else:
            self.sheet = None
        has_header = "question" in default_preview.mapping.values()
        self.corrections = {
            column: field_name
            for column, field_name in self.corrections.items()
            if {column, re.split(r"[.\[]", column)[0]} & {*default_preview.columns}
            or (column.startswith("Column ") and not has_header)
        }
        if self.corrections:
            with suppress(UserError):  # A mapped nested field is missing.
                return self._read_file()
        self.corrections = {}
        return default_preview

    def select_sheet(self) -> None:
        self.sheet, self.corrections, self.result = st.session_state["sheet"], {}, None

    def set_sample_size(self) -> None:
        self.sample_size, self.result = st.session_state["sample_size"], None

    def map_column(self, column: str, key: str) -> None:
        selected_field = None if st.session_state[key] == IGNORED else st.session_state[key]
        if (base_field := get_base_field(selected_field)) in MULTI_COLUMN_FIELDS:
            # Pin the field's detected columns, which a correction would otherwise replace.
            mapping = self.displayed_mapping
            auto_mapping = {name: target for name, target in mapping.items() if get_base_field(target) == base_field}
            self.corrections = auto_mapping | self.corrections
        else:
            unmapped_columns = {name: None for name, target in self.corrections.items() if target == selected_field}
            self.corrections = self.corrections | unmapped_columns
        self.corrections[column], self.result = selected_field, None

    def add_path(self) -> None:
        """Add a column selector for the selected nested field, if the file has that field."""
        corrections = self.corrections | {st.session_state["path"]: None}
        st.session_state["path"] = None
        try:
            self.result = preview_questions(self.data, self.filename, corrections, self.sheet, self.sample_size)
            self.corrections = corrections
        except UserError as error:
            self.path_error = str(error)

    def apply_fix(self, fix: Fix) -> None:
        new_columns = fix.mapping.keys() - self.result.columns if isinstance(self.result, ImportPreview) else ()
        if any(name.startswith("Column ") for name in new_columns):
            self.corrections = {}  # the header becomes a data row, so its column names no longer exist
        self.corrections, self.result = self.corrections | dict(fix.mapping), None
