"""Downloads from the Hugging Face Hub, whose client writes files atomically."""

import fnmatch
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import hf_hub_download, list_repo_files
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.file_names import SHARD_PATTERN, is_auxiliary_file
from thinkworth.runner.llama.progress import ProgressCallback

PREFERRED_QUANTISATIONS = ("Q4_K_M", "Q4_0", "Q8_0")
CHECKPOINT_FILES = ("*config.json", "tokenizer.json", "*.jinja", "model*.safetensors")


class RepositoryUnavailableError(UserError):
    """The Hub or its mirror returned HTTP 401, 403 or 404 for the repository."""


def download_gguf(name: str, progress: ProgressCallback) -> Path:
    """Download `name`: "owner/repository", optionally with ":quantisation" or ":file name"."""
    repository, _, selector = name.partition(":")
    with _translate_errors(repository):
        files = select_gguf(list_repo_files(repository), selector, repository)
        return _download_files(repository, files, progress)[0]


def download_checkpoint(repository: str, progress: ProgressCallback) -> Path:
    with _translate_errors(repository):
        root_files = [name for name in list_repo_files(repository) if "/" not in name]
        files = sorted({name for pattern in CHECKPOINT_FILES for name in fnmatch.filter(root_files, pattern)})
        return _download_files(repository, files, progress)[0].parent


def select_gguf(files: list[str], selector: str, repository: str) -> list[str]:
    """Return the model that matches `selector` (a quantisation, a file name or ""), as its file or ordered shards."""
    gguf_files: dict[str, list[str]] = {}
    for name in sorted(files):
        if name.endswith(".gguf"):
            gguf_files.setdefault(SHARD_PATTERN.sub("", name), []).append(name)
    stem = SHARD_PATTERN.sub("", f"{selector.removesuffix('.gguf')}.gguf").removesuffix(".gguf")
    # An exact file name matches even if it seems auxiliary. Its metadata is validated after the download.
    exact_matches = [name for name in gguf_files if f"{stem}.gguf" in (name, Path(name).name)]
    if len(exact_matches) == 1:
        return gguf_files[exact_matches[0]]
    models = [name for name in gguf_files if not is_auxiliary_file(name)]
    if not gguf_files:
        raise UserError(f"{repository} has no GGUF file. Pass a GGUF repository; their names often end in -GGUF.")
    for suffix in [stem] if selector else PREFERRED_QUANTISATIONS:
        matches = [name for name in models if re.search(rf"(?:^|[-_./]){re.escape(suffix)}\.gguf$", name, re.I)]
        if len(matches) == 1:
            return gguf_files[matches[0]]
    if len(models) == 1 and not selector:
        return gguf_files[models[0]]
    names = ", ".join(gguf_files[name][0] for name in models or gguf_files)
    raise UserError(f"No single file matches {selector or 'the default'}. Pass {repository}:FILE. It has {names}.")


def _download_files(repository: str, files: list[str], progress: ProgressCallback) -> list[Path]:
    class ProgressBar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            kwargs.update(file=io.StringIO(), disable=False)
            super().__init__(*args, **kwargs)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(step, self.n / self.total if self.total else None)

    paths = []
    for number, name in enumerate(files, 1):
        step = f"Downloading {repository}" + (f", file {number} of {len(files)}" if len(files) > 1 else "")
        progress(step, None)
        paths.append(Path(hf_hub_download(repository, name, tqdm_class=ProgressBar)))
    return paths


@contextmanager
def _translate_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, httpx2.HTTPError) as error:
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise RepositoryUnavailableError(
                f"Hugging Face does not serve the model {repository} here (HTTP {error.response.status_code}). "
                "Check its name, set HF_TOKEN if it is private or gated, or pass the path of a .gguf file."
            ) from error
        raise UserError(
            f"Could not download {repository}: {error}\n"
            "Check the network and the free disk space and try again, or pass the path of a .gguf file."
        ) from error
