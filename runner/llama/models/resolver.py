"""Resolve a model name to a local GGUF file."""

import difflib
import hashlib
import re
from pathlib import Path

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.file_names import QUANTISATION_PATTERN, SHARD_PATTERN, is_auxiliary_file
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.llama.models.presets import PRESETS, Preset
from thinkworth.runner.llama.progress import ProgressCallback, acquire_file_lock

_REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/[\w.-]+(?::[\w./-]+)?")
_AUXILIARY_ARCHITECTURES = ("clip", "eagle3", "dflash", "gemma4-assistant")


def resolve_model_id(model: str) -> str:
    """Validate `model` and return its canonical ID: a preset name, an absolute path or a Hub repository."""
    path = paths.expand_path(model)
    if path.is_file():
        _validate_model_file(path)
        return str(path.absolute())
    for name, preset in PRESETS.items():
        if model.lower() in (name, (preset.checkpoint or name).lower()):
            return name
    if path.is_dir():
        raise UserError(f"The model {model} is a directory. Pass a .gguf file.")
    if _REPOSITORY_PATTERN.fullmatch(model) and not model.partition(":")[0].lower().endswith(".gguf"):
        return model
    if "/" in model or model.lower().endswith(".gguf"):
        raise UserError(f"There is no model file at {model}. Check the path, or pass a preset such as smollm3-3b.")
    suggestions = difflib.get_close_matches(model.lower(), PRESETS, n=1)
    raise UserError(
        f"Unknown model {model!r}.{f' Did you mean {suggestions[0]}?' if suggestions else ''} "
        f"Pass a .gguf file, a Hugging Face repository (owner/name) or a preset: {', '.join(PRESETS)}."
    )


def _validate_model_file(path: Path) -> None:
    metadata = read_metadata(path)
    if shard := SHARD_PATTERN.search(path.name):
        shard_count = int(shard[0][-5:])
        names = [SHARD_PATTERN.sub(f"-{index + 1:05}-of-{shard_count:05}", path.name) for index in range(shard_count)]
        if path.name in names[1:]:
            raise UserError(f"{path} is not the first shard of its model. Pass {names[0]}.")
        if filename := next((name for name in names if not path.with_name(name).is_file()), None):
            raise UserError(f"The split model {path} lacks {filename}. Put all {shard_count} files in one directory.")
    file_type, architecture = metadata.get("general.type", "model"), metadata.get("general.architecture")
    if file_type in ("adapter", "imatrix", "mmproj") or architecture in _AUXILIARY_ARCHITECTURES:
        raise UserError(
            f"{path} cannot run on its own (general.type {file_type}, general.architecture {architecture}). "
            "Select its base model, and pass an adapter or draft model in --flags."
        )


def format_model_label(model: str, model_file: Path) -> str:
    """Return the display name of a fetched model, with the quantisation where `model` does not determine it."""
    preset = PRESETS.get(model)
    is_fallback = preset and preset.gguf and model_file.name == _get_converted_name(model, preset)
    is_bare_repository = not preset and not Path(model).is_absolute() and ":" not in model
    quantisations = QUANTISATION_PATTERN.findall(model_file.name) if is_fallback or is_bare_repository else []
    return f"{get_short_name(model)} ({quantisations[-1]})" if quantisations else get_short_name(model)


def _get_converted_name(model: str, preset: Preset) -> str:
    return f"{model}-{preset.converted_to}.gguf"


def get_short_name(model: str) -> str:
    return SHARD_PATTERN.sub("", model.replace("\\", "/").rpartition("/")[2]).removesuffix(".gguf")


def fetch_model(model: str, progress: ProgressCallback) -> Path:
    """Return the file for a model ID, downloading or converting it on first use. Later calls are offline."""
    if Path(model).is_absolute():
        return Path(resolve_model_id(model))
    with acquire_file_lock(_get_pointer_path(model).with_suffix(""), progress):
        if (path := find_cached_model(model)) is None:
            path = _download_model(model, PRESETS.get(model, Preset(model)), progress)
            _validate_model_file(path)
            with paths.write_atomically(_get_pointer_path(model)) as temporary_path:
                temporary_path.write_text(str(path))
    return path


def find_cached_model(model: str) -> Path | None:
    """Return the local file for a model ID, or None if it has not been fetched."""
    try:
        path = Path(model if Path(model).is_absolute() else _get_pointer_path(model).read_text())
    except FileNotFoundError:
        return None
    # A cache entry may point to a draft head that was chosen in place of the repository's model.
    is_stale = is_auxiliary_file(path.name) and Path(SHARD_PATTERN.sub("", path.name)).stem not in model
    return path if path.exists() and not is_stale else None


def _get_pointer_path(model: str) -> Path:
    """Return the file that stores a model's path. The file is written only after a complete fetch."""
    return paths.get_cache_directory("models") / f"{re.sub('[/:]', '--', model)}.path"


def _download_model(model: str, preset: Preset, progress: ProgressCallback) -> Path:
    from thinkworth.runner.llama.models import hub

    try:
        if preset.gguf:
            return hub.download_gguf(preset.gguf, progress)
    except hub.RepositoryUnavailableError:
        if not preset.checkpoint:
            raise

    from thinkworth.runner.llama.models.conversion import convert_checkpoint

    assert preset.checkpoint, "a preset has a GGUF or a checkpoint"
    target = paths.get_cache_directory("models") / _get_converted_name(model, preset)
    checkpoint = hub.download_checkpoint(preset.checkpoint, progress)
    convert_checkpoint(checkpoint, target, preset.converted_to, model, progress)
    return target


def list_shards(model_file: Path) -> list[Path]:
    if not SHARD_PATTERN.search(model_file.name):
        return [model_file]
    name = SHARD_PATTERN.sub("", model_file.name)
    return sorted(path for path in model_file.parent.iterdir() if path.name != name == SHARD_PATTERN.sub("", path.name))


def hash_files(*files: Path) -> str:
    """Return the SHA-256 of `files`, cached by file version: hashing a large model takes a minute."""
    versions = [paths.get_file_version(path) for path in files]
    cache_path = paths.get_cache_directory("hashes") / hashlib.sha256(repr(versions).encode()).hexdigest()
    if not cache_path.exists():
        digest = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        with paths.write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(digest.hexdigest())
    return cache_path.read_text()
