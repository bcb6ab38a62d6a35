"""Select the llama-server binary: the configured one, an optimized one on PATH, or a managed install."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.models.resolver import hash_files
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.llama.server.devices import plan_placement
from thinkworth.runner.llama.server.flags import get_clean_environment
from thinkworth.runner.paths import expand_path
from thinkworth.runner.processes import run_command

_LIBRARY_NAMES = ("libllama", "libggml")


@dataclass(frozen=True)
class Binary:
    path: Path
    origin: str  # part of the fingerprint, because all source builds report version b1

    @property
    def libraries(self) -> list[Path]:
        """The build's shared libraries, which contain the inference code and can be replaced independently."""
        directory = self.path.resolve().parent
        matches = (path for parent in (directory, directory.parent / "lib") for path in parent.glob("lib*"))
        return sorted({path.resolve() for path in matches if path.name.startswith(_LIBRARY_NAMES) and path.is_file()})


def get_configured_binary() -> str | None:
    """Return THINKWORTH_LLAMA_SERVER as an absolute path, or None if it is unset."""
    if not (name := os.environ.get("THINKWORTH_LLAMA_SERVER")):
        return None
    if not (executable := shutil.which(expand_path(name))):
        raise UserError(f"THINKWORTH_LLAMA_SERVER must name an executable (got {name}). Correct or unset the variable.")
    return str(Path(executable).absolute())


def find_binary(progress: ProgressCallback, configured_path: str | None = None) -> Binary:
    if configured_path := configured_path or get_configured_binary():
        return _create_user_binary(Path(configured_path))
    if (executable := shutil.which("llama-server")) and is_optimized_for_host(Path(executable)):
        return _create_user_binary(Path(executable))

    from thinkworth.runner.llama.installation import installer

    if installer.select_gpu_build() is None:
        return Binary(installer.install_native(progress), installer.NATIVE_ORIGIN)
    path = installer.install_prebuilt(progress)
    if not plan_placement(path).devices:
        raise UserError(
            f"{path} lists no GPU, although this machine has one. Check the driver with `{path} --list-devices`, "
            "set THINKWORTH_LLAMA_SERVER to another build, or set CUDA_VISIBLE_DEVICES= to use the CPU."
        )
    return Binary(path, installer.PREBUILT_ORIGIN)


def _create_user_binary(path: Path) -> Binary:
    return Binary(path, f"the user's own, sha256 {hash_files(path)[:12]}")


def is_optimized_for_host(binary: Path) -> bool:
    """Return whether `binary` runs and uses a GPU or this CPU's SIMD extensions (14 times slower without)."""
    # The binary logs system_info before it fails to load the empty model.
    arguments = ["--verbose", "--model", os.devnull, "--host", "127.0.0.1", "--port", "0"]
    try:
        result = run_command([binary, *arguments], timeout=30, env=get_clean_environment())
    except OSError, subprocess.TimeoutExpired:
        return False
    if "system_info" not in (output := result.stdout + result.stderr):
        return False
    extension = next((name for name in ("avx2", "avx") if name in resources.get_cpu_flags()), None)
    return extension is None or f"{extension.upper()} = 1" in output or bool(plan_placement(binary).devices)
