"""Load a chat template from a file, a GGUF, the Hub or a server."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.gguf_metadata import MAGIC, read_metadata
from thinkworth.runner.paths import expand_path
from thinkworth.runner.templates.template import CHATML, Template
from thinkworth.runner.templates.vocabulary import Vocabulary
from thinkworth.runner.validation import describe_error

MAX_FILE_BYTES = 20 * 2**20
_CONFIG_FILE, _JINJA_FILE = "tokenizer_config.json", "chat_template.jinja"
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.jinja)(?<!\.json)(?<!\.gguf)(?<!\.txt)(?<!\.j2)")


def load_teaching_templates() -> dict[str, Template]:
    """Load the `sound` template and its variants, which each have one fault, described on the first line."""
    paths = sorted(Path(__file__).with_name("teaching").glob("*.jinja"), key=lambda path: (path.stem != "sound", path))
    return {path.stem: Template(name=path.stem, source="teaching", text=path.read_text("utf-8")) for path in paths}


def get_teaching_summary(template: Template) -> str:
    """Return the comment on the first line of a teaching template."""
    return template.text.partition("\n")[0].strip("{#-} ")


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def load_template(location: str) -> Template:
    """Load `location`: a built-in name, a server URL, a file, a model directory or a Hub repository.

    This accesses the file system and the network, so never pass it browser input: use `parse_template`.
    """
    if template := ({"chatml": CHATML} | load_teaching_templates()).get(location):
        return template
    if is_url(location):
        from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer

        return ServerRenderer.from_url(location).template
    path = expand_path(location)
    try:
        if location and path.exists():
            return _load_from_path(path)
    except OSError as error:
        raise UserError(f"Cannot read {location}: {error.strerror}. Check the path.") from error
    if _REPOSITORY.fullmatch(location) and not path.parent.exists():
        return _load_from_hub(location)
    raise UserError(
        f"There is no template at {location!r}. Pass a GGUF, Jinja or tokenizer_config.json file, a Hub repository "
        f"(owner/name), a server's URL, or one of: chatml, {', '.join(load_teaching_templates())}."
    )


def get_model_template(metadata: dict[str, Any]) -> Template:
    """Return the template that llama-server uses by default for a GGUF with this `metadata`."""
    text, tool_text = metadata.get("tokenizer.chat_template"), metadata.get("tokenizer.chat_template.tool_use")
    vocabulary = Vocabulary.from_metadata(metadata) if "tokenizer.ggml.tokens" in metadata else None
    return Template(
        name="model",
        source="model",
        text=CHATML.text if text == "chatml" else text or tool_text or CHATML.text,
        tool_text=tool_text,
        missing=not (text or tool_text),
        vocabulary=vocabulary,
    ).bind_model_tokens(vocabulary)


def parse_template(name: str, data: bytes) -> Template:
    """Parse `data`, the contents of a Jinja file or a tokenizer_config.json."""
    text = _decode_file(name, data)
    if name.lower().endswith(".json") or re.match(r'\s*\{\s*"', text):
        return _parse_config(name, text)
    if not text.strip():
        raise UserError(f"{name} is empty. Use a file that contains a chat template.")
    return Template(name=name, source="file", text=text)


def _decode_file(name: str, data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{name} exceeds the size limit of {MAX_FILE_BYTES >> 20} MB. Check that it is a template.")
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 text. Save the template as UTF-8, or use a GGUF file.") from error


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _load_from_path(path: Path) -> Template:
    if path.is_dir():
        if not (candidates := [path / name for name in (_JINJA_FILE, _CONFIG_FILE) if (path / name).is_file()]):
            raise UserError(f"{path} contains neither {_JINJA_FILE} nor {_CONFIG_FILE}. Pass the template's path.")
        return _load_from_path(candidates[0]).model_copy(update={"name": path.resolve().name})
    data = _read_file(path)
    if data.startswith(MAGIC) or path.suffix.lower() == ".gguf":
        return get_model_template(read_metadata(path)).model_copy(update={"name": path.name})
    config_path, jinja_path = path.with_name(_CONFIG_FILE), path.with_name(_JINJA_FILE)
    if path not in (config_path, jinja_path) or not (config_path.is_file() and jinja_path.is_file()):
        return parse_template(path.name, data)
    # Recent transformers versions save the template in a separate file; the config still has the tokens.
    template = _parse_config(path.name, _decode_file(config_path.name, _read_file(config_path)))
    if path == config_path and not template.missing:
        return template
    text = parse_template(jinja_path.name, _read_file(jinja_path)).text
    return template.model_copy(update={"text": text, "missing": False})


class _Token(BaseModel):
    content: str


class _NamedTemplate(BaseModel):
    name: str
    template: str


class _TokenizerConfig(BaseModel):
    chat_template: str | list[_NamedTemplate] | None = None
    bos_token: str | _Token | None = None
    eos_token: str | _Token | None = None
    add_bos_token: bool | None = None
    added_tokens_decoder: dict[str, _Token] = {}
    tokenizer_class: str | None = None


def _parse_config(name: str, text: str) -> Template:
    try:
        config = _TokenizerConfig.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = f"{next(iter(first_error['loc']), 'the file')} {describe_error(first_error)}"
        raise UserError(f"{name} is not a valid {_CONFIG_FILE}: {cause}. Correct the file.") from error
    if not config.model_fields_set:
        raise UserError(f"{name} has no chat_template and no tokens. Use the model's {_CONFIG_FILE}.")
    if isinstance(config.chat_template, list):
        texts = {entry.name: entry.template for entry in config.chat_template}
    else:
        texts = {"default": config.chat_template or ""}
    default_text = texts.get("default") or next(iter(texts.values()), "")
    bos, eos = (token.content if isinstance(token, _Token) else token for token in (config.bos_token, config.eos_token))
    special_tokens = frozenset(token.content for token in config.added_tokens_decoder.values())
    vocabulary = Vocabulary(
        special_tokens=special_tokens, bos_token=bos or "", eos_token=eos or "", adds_bos=bool(config.add_bos_token)
    )
    return Template(
        name=name,
        source="file",
        text=default_text or CHATML.text,
        tool_text=texts.get("tool_use"),
        missing=not default_text,
        bos_token=bos or ("" if eos else None),
        eos_token=eos,
        vocabulary=vocabulary if special_tokens and eos else None,
    )


def _load_from_hub(repository: str) -> Template:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    paths, download_error = [], None
    for name in (_JINJA_FILE, _CONFIG_FILE):
        try:
            paths.append(Path(hf_hub_download(repository, name)))
        except RemoteEntryNotFoundError:
            continue
        except (OSError, ValueError) as error:
            download_error = error  # Offline or through a mirror, a missing file also raises these errors.
    template = _load_from_path(paths[0]) if paths else None
    if download_error and (template is None or template.missing):
        raise UserError(
            f"{repository} is not a local file, and its Hub download failed ({type(download_error).__name__}). "
            "Check the name and your connection, and set HF_TOKEN for a gated model."
        ) from download_error
    if template is None:
        raise UserError(f"{repository} has no {_JINJA_FILE} or {_CONFIG_FILE}. Download its GGUF and pass that path.")
    return template.model_copy(update={"name": repository, "source": "hub"})
