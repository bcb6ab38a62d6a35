"""The templates selectable in the browser. A label is only a lookup key, never interpreted as a path or URL."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from thinkworth.runner.auth.allowlist import get_allowed_api_keys, load_allowlist
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.api_keys import create_server
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.llama.models.resolver import find_cached_model, get_short_name, list_shards
from thinkworth.runner.service.single_flight import call_cached
from thinkworth.runner.service.templates.saved import SavedVersion
from thinkworth.runner.templates import loader
from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer
from thinkworth.runner.templates.template import CHATML, Template

REFERENCE_LABEL = "teaching: sound"
PASTED_LABEL = "paste your own"
EDITED_SUFFIX = " (edited)"


@dataclass(frozen=True)
class TemplateTarget:
    """A template to check or render. If `server` is set, its rendering is authoritative."""

    template: Template
    server: Server | None = None


@dataclass(frozen=True)
class CatalogEntry:
    name: str  # the default name of a saved copy
    load: Callable[[], Template]
    description: str = ""
    reference: str | None = None  # the label of the entry's default reference template
    server: Server | None = None
    model: str | None = None  # the allowed model or server URL that the template comes from
    saved: SavedVersion | None = None
    is_empty: bool = False  # true if the entry has no text except its draft


@dataclass
class TemplateCatalog:
    entries: dict[str, CatalogEntry]
    drafts: dict[str, str] = field(default_factory=dict)  # maps an entry's label to its edited text

    @property
    def labels(self) -> list[str]:
        """The labels of all non-empty entries, each followed by its draft's label if it has one."""
        labels = []
        for label, entry in self.entries.items():
            labels += [] if entry.is_empty else [label]
            labels += [label + EDITED_SUFFIX] if label in self.drafts else []
        return labels

    def find_model_label(self, *labels: str | None) -> str | None:
        """Return the first of `labels` that names a model's or a server's template."""
        return next((label for label in labels if label in self.entries and self.entries[label].model), None)

    def get_current_label(self, label: str) -> str:
        return label + EDITED_SUFFIX if label in self.drafts else label

    def load_target(self, label: str) -> TemplateTarget:
        if entry := self.entries.get(label):
            return TemplateTarget(entry.load().model_copy(update={"name": label}), entry.server)
        original_label = label.removesuffix(EDITED_SUFFIX)
        if original_label not in self.drafts.keys() & self.entries.keys():
            raise UserError(f"There is no template named {label!r}. Select one from the list, or upload it.")
        draft = loader.parse_template(label, self.drafts[original_label].encode(errors="replace"))
        if draft.eos_token is None:
            base_template = self.entries[original_label].load()
            draft = draft.bind_model_tokens(base_template).model_copy(update={"vocabulary": base_template.vocabulary})
        return TemplateTarget(draft)


def build_catalog(
    saved_versions: Iterable[SavedVersion], uploads: dict[str, Template], drafts: dict[str, str]
) -> TemplateCatalog:
    allowlist, entries = load_allowlist(), dict[str, CatalogEntry]()
    for model in allowlist.models:
        name, load = get_short_name(model), partial(_load_model_template, model)
        entry = CatalogEntry(name, load, "The template inside the model's file.", model=model)
        entries[_make_unique_label(f"model: {name}", entries)] = entry
    for url in allowlist.servers:
        server = create_server(url, get_allowed_api_keys())
        description = "Prompts come from the server's own /apply-template. An edit is rendered here."
        load = partial(_fetch_server_template, server)
        entries[f"server: {url}"] = CatalogEntry("server template", load, description, server=server, model=url)
    for label, template in uploads.items():
        description = "An upload lasts until this tab is closed or reloaded. Save it to keep it."
        entries[label] = _build_entry(template, description)
    entries[PASTED_LABEL] = _build_empty_entry("pasted", "")
    for version in saved_versions:
        template = Template(name=version.name, source="pasted", text=version.text)
        entry = _build_entry(template, "Saved in this lab, and offered on the New run page.")
        entries[format_saved_label(version)] = replace(entry, saved=version)
    entries[CHATML.name] = _build_entry(CHATML, "llama-server's built-in template, which a model without one gets.")
    for name, template in loader.load_teaching_templates().items():
        entry = _build_entry(template, loader.get_teaching_summary(template))
        entries[f"teaching: {name}"] = replace(entry, reference=REFERENCE_LABEL)
    for label in drafts:
        description = "The original was renamed or deleted, or was an upload. Save your edit to keep it."
        entries.setdefault(label, _build_empty_entry("recovered", description))
    return TemplateCatalog(entries, drafts)


def format_saved_label(version: SavedVersion) -> str:
    return f"saved: {version.choice.name}"


def add_uploads(uploads: dict[str, Template], files: Iterable[tuple[str, bytes]]) -> tuple[list[str], list[str]]:
    """Parse `files` into `uploads`. Return the labels of the valid files and the errors of the invalid files."""
    templates, errors, labels = [], [], []
    for name, data in files:
        try:
            templates.append(loader.parse_template(name, data))
        except UserError as error:
            errors.append(str(error))
    for template in _merge_tokenizer_config(templates):
        used_labels = [label for label, upload in uploads.items() if upload != template]
        labels.append(_make_unique_label(f"upload: {template.name}", used_labels))
        uploads[labels[-1]] = template
    return list(dict.fromkeys(labels)), errors


def _load_model_template(model: str) -> Template:
    if (path := find_cached_model(model)) is None:
        raise UserError(
            f"The model {get_short_name(model)} is not installed. "
            f"Run `thinkworth setup --model {model}` in a terminal, then reload this page."
        )
    return load_gguf_template(path)


def load_gguf_template(path: Path) -> Template:
    return call_cached(_read_gguf_template, path, get_file_state(path))


def get_file_state(path: Path) -> tuple[tuple[int, int, int], ...]:
    """Return a cache key that changes when any of the model's shards changes."""
    try:
        return tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, list_shards(path)))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Restore it, or run `thinkworth setup`.") from error


def _read_gguf_template(path: Path, _state: object) -> Template:
    return loader.get_model_template(read_metadata(path))


def _fetch_server_template(server: Server) -> Template:
    return ServerRenderer(server).template


def _build_entry(template: Template, description: str) -> CatalogEntry:
    return CatalogEntry(template.name.removesuffix(".jinja").removesuffix(".json"), lambda: template, description)


def _build_empty_entry(name: str, description: str) -> CatalogEntry:
    return replace(_build_entry(Template(name=name, source="pasted", text=""), description), is_empty=True)


def _merge_tokenizer_config(templates: list[Template]) -> list[Template]:
    """Merge an uploaded `chat_template.jinja` with its tokenizer config, which transformers saves separately."""
    if sorted(template.missing for template in templates) != [False, True]:
        return templates
    jinja, config = sorted(templates, key=lambda template: template.missing)
    if jinja.name != "chat_template.jinja":
        return templates
    return [config.model_copy(update={"name": jinja.name, "text": jinja.text, "missing": False})]


def _make_unique_label(label: str, used_labels: Collection[str]) -> str:
    """Append a number to `label` if it is in `used_labels`, since many models' files share a name."""
    candidates = (label if number == 1 else f"{label} ({number})" for number in range(1, len(used_labels) + 2))
    return next(candidate for candidate in candidates if candidate not in used_labels)
