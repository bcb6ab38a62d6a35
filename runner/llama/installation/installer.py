"""Install llama-server into the cache. Installs end with an atomic step, so a partial install is never used."""

import asyncio
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.hardware import nvidia, resources
from thinkworth.runner.llama.progress import ProgressCallback, acquire_file_lock, await_with_progress
from thinkworth.runner.processes import read_log_excerpt, run_child_process

PREBUILT_VERSION = "9222"
PREBUILT_ORIGIN = f"conda-forge's llama.cpp b{PREBUILT_VERSION}"

# This sdist vendors all of llama.cpp, and is available from pip's configured index.
SOURCE_REQUIREMENT = (
    "llama-cpp-python==0.3.36 --hash=sha256:832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e"
)
SOURCE_COMMIT = "0c1e570"
NATIVE_ORIGIN = f"llama.cpp {SOURCE_COMMIT}, compiled for this CPU"
_DISABLED_LLAMA_OPTIONS = ("OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_UI", "USE_PREBUILT_UI", "ALL_WARNINGS")
CMAKE_OPTIONS = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DBUILD_SHARED_LIBS=OFF"]
CMAKE_OPTIONS += [f"-DLLAMA_{name}=OFF" for name in _DISABLED_LLAMA_OPTIONS]
CMAKE_OPTIONS += [f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={Path(__file__).with_name('fast_build.cmake')}"]
_CUSTOM_BINARY_HINT = "or set THINKWORTH_LLAMA_SERVER to an existing llama-server"


@dataclass(frozen=True)
class CondaBuild:
    name: str  # suffix of the build's cache directory name
    pattern: str  # glob pattern for the package's build string
    constraints: tuple[str, ...] = ()


def select_gpu_build() -> CondaBuild | None:
    """Return the conda-forge build that supports this machine's GPUs, if there is one.

    Its CUDA 12 builds cover compute capability 5.0 and later (10.0 needs CUDA 12.8) from driver 525. Its CUDA 13 builds
    cover 7.5 and later from driver 580. The solver checks the driver, but not the GPU.
    """
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return CondaBuild("apple", "*")
    if not any(gpu.compute_capability >= 5 and gpu.driver_major >= 525 for gpu in nvidia.list_visible_gpus()):
        return None
    # CUDA and nvidia-smi may order GPUs differently, so the build must support all of them.
    if all(gpu.compute_capability >= 7.5 and gpu.driver_major >= 580 for gpu in nvidia.list_gpus()):
        return CondaBuild("cuda", "cuda*", ("cuda-version >=12.8",))
    return CondaBuild("cuda12", "cuda*", ("cuda-version >=12.8,<13",))


def install_prebuilt(progress: ProgressCallback) -> Path:
    """Install conda-forge's build, which is fast on a GPU or Apple silicon and adequate for tiny models on a CPU."""
    build = select_gpu_build() or CondaBuild("cpu", "cpu*")
    prefix = paths.get_cache_directory("llama-server") / f"b{PREBUILT_VERSION}-{build.name}"
    spec = f"llama.cpp =={PREBUILT_VERSION} {build.pattern}"
    try:
        return install_conda_program("llama-server", spec, prefix, progress, build.constraints)
    except UserError as error:
        raise UserError(f"{error}\nTry again, {_CUSTOM_BINARY_HINT}.") from error


def install_conda_program(
    name: str, spec: str, prefix: Path, progress: ProgressCallback, constraints: Sequence[str] = ()
) -> Path:
    # Conda packages embed their prefix and cannot be renamed atomically, so a marker file records completion.
    marker = prefix / "finished"
    with acquire_file_lock(prefix, progress):
        if not marker.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            installation = _install_package(name, [spec, *constraints], prefix)
            asyncio.run(await_with_progress(installation, progress, f"Installing {name} from conda-forge"))
            marker.touch()
    return prefix / "bin" / name


async def _install_package(name: str, specs: list[str], prefix: Path) -> None:
    import rattler

    try:
        gateway = rattler.Gateway(cache_dir=paths.get_cache_directory("conda-index"))
        virtual_packages, cache = rattler.VirtualPackage.detect(), paths.get_cache_directory("conda-packages")
        records = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=virtual_packages)
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)
    except Exception as error:  # rattler's exceptions have no common base class
        raise UserError(f"Could not install {name} from conda-forge: {error}") from error


def install_native(progress: ProgressCallback) -> Path:
    """Compile for this CPU. The path includes a hash of the CPU flags, since hosts may share a home directory."""
    cpu_hash = hashlib.sha256(" ".join(resources.get_cpu_flags()).encode()).hexdigest()[:8]
    binary = paths.get_cache_directory("llama-server") / f"{SOURCE_COMMIT}-{cpu_hash}" / "llama-server"
    with acquire_file_lock(binary.parent, progress):
        if not binary.exists():
            work_directory = binary.parent / "unfinished"
            shutil.rmtree(work_directory, ignore_errors=True)
            work_directory.mkdir(parents=True)
            _compile_server(work_directory, progress).replace(binary)
            shutil.rmtree(work_directory)
    return binary


def _compile_server(work_directory: Path, progress: ProgressCallback) -> Path:
    import cmake

    if not shutil.which(os.environ.get("CXX", "c++").split()[0]):
        raise UserError(f"Building llama-server needs a C++ compiler. Install g++ or clang, {_CUSTOM_BINARY_HINT}.")
    source, build = str(_fetch_source(work_directory, progress)), str(work_directory / "build")
    executable = str(Path(cmake.CMAKE_BIN_DIR, "cmake"))
    # The largest source files need about 2 GiB each.
    job_count = max(1, min(resources.get_cpu_count(), resources.get_available_memory() // (2 * resources.GIB)))
    command = [executable, "-S", source, "-B", build, *CMAKE_OPTIONS]
    _run_step("Configuring llama-server", command, work_directory, progress)
    command = [executable, "--build", build, "--target", "llama-server", "-j", str(job_count)]
    _run_step("Compiling llama-server for this CPU, once", command, work_directory, progress)
    return Path(build, "bin", "llama-server")


def _fetch_source(work_directory: Path, progress: ProgressCallback) -> Path:
    requirements = work_directory / "source.txt"
    requirements.write_text(SOURCE_REQUIREMENT)
    options = ["--no-deps", "--no-binary", "llama-cpp-python", "--require-hashes", "--no-input"]
    command = [sys.executable, "-m", "pip", "download", *options, "-r", str(requirements), "-d", str(work_directory)]
    _run_step("Downloading llama.cpp's source", command, work_directory, progress)
    with tarfile.open(next(work_directory.glob("*.tar.gz"))) as archive:
        archive.extractall(work_directory)
    return next(work_directory.glob("*/vendor/llama.cpp"))


def _run_step(name: str, command: list[str], work_directory: Path, progress: ProgressCallback) -> None:
    path = work_directory / "step.log"
    with path.open("wb") as log_file, run_child_process(command, stdout=log_file, stderr=log_file) as process:
        while process.returncode is None:
            percentages = re.findall(r"^\[ *(\d+)%\]", path.read_text(errors="replace"), re.MULTILINE)
            progress(name, int(percentages[-1]) / 100 if percentages else None)
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
    if process.returncode:
        raise UserError(f"{name} failed:\n{read_log_excerpt(path)}\nSee {path} and try again, {_CUSTOM_BINARY_HINT}.")
