"""Operations on the templates saved from the template lab."""

import threading
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from thinkworth.db import templates
from thinkworth.db.store import Store
from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.service.change_log import move_changes, record_change
from thinkworth.runner.service.operations import operation

# A configuration's name appends the version, model and mode to this name, and has its own length limit.
MAX_NAME_LENGTH = 100


class NewTemplate(BaseModel, extra="forbid"):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)]
    text: str


class SavedVersion(BaseModel, from_attributes=True):
    name: str
    version: int
    text: str

    @property
    def choice(self) -> TemplateChoice:
        return TemplateChoice(name=f"{self.name} v{self.version}", source="saved in the template lab", text=self.text)


class TemplateService:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()  # makes a check of the stored names and the write atomic

    @operation("POST", "/templates")
    def save_template(self, new: NewTemplate) -> SavedVersion:
        """Store a template as the next version under its name. Reject it if it does not compile."""
        from thinkworth.runner.templates.checks.report import check_template
        from thinkworth.runner.templates.template import Template

        if not new.text.strip():
            raise UserError(f"The template {new.name} is empty. Set text to its Jinja source.")
        check_template(Template(name=new.name, source="pasted", text=new.text))
        with self._lock:
            previous_version = self._get_latest_version(new.name)
            new_version = SavedVersion.model_validate(templates.save_version(self._store, new.name, new.text))
            if new_version.version != previous_version:
                record_change(self._store, f"template:{new.name}", f"Saved version {new_version.version}.")
        return new_version

    @operation("POST", "/templates/rename")
    def rename_template(self, name: str, new_name: str) -> None:
        """Rename a template, with all its versions and its history. Existing runs retain the old name."""
        if not 0 < len(new_name := new_name.strip()) <= MAX_NAME_LENGTH:
            raise UserError(f"new_name must have 1 to {MAX_NAME_LENGTH} characters (got {len(new_name)}).")
        with self._lock:
            self._require_template(name)
            if new_name == name:
                return
            if self._get_latest_version(new_name):
                raise UserError(f"A template named {new_name!r} already exists. Choose another name.")
            templates.rename_template(self._store, name, new_name)
            move_changes(self._store, f"template:{name}", f"template:{new_name}")
            record_change(self._store, f"template:{new_name}", f'Renamed from "{name}" to "{new_name}".')

    @operation("DELETE", "/templates")
    def delete_template(self, name: str) -> None:
        """Delete every version of a template. Runs retain their own copy of its text."""
        with self._lock:
            self._require_template(name)
            templates.delete_template(self._store, name)
            record_change(self._store, f"template:{name}", "Deleted every version.")

    @operation("GET", "/templates")
    def list_versions(self) -> list[SavedVersion]:
        """List every version of every saved template, newest first."""
        return [SavedVersion.model_validate(row) for row in templates.list_templates(self._store)]

    def _get_latest_version(self, name: str) -> int | None:
        return max((entry.version for entry in self.list_versions() if entry.name == name), default=None)

    def _require_template(self, name: str) -> None:
        if not self._get_latest_version(name):
            raise UserError(f"There is no saved template named {name!r}. Reload the list: it may have been renamed.")
