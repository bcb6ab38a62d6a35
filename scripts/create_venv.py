"""Create a virtual environment on the Python version in `.python-version`, installing that version if necessary.

Usage: python3 scripts/create_venv.py VENV_DIRECTORY [PYTHON_INSTALL_DIRECTORY]

This script runs before any dependency is installed, on whichever Python the machine has.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = (REPOSITORY_ROOT / ".python-version").read_text().strip()
# The check exits non-zero for another version, a free-threaded build (most dependencies have no wheel for it), and
# Debian's interpreter without its venv package.
COMPATIBILITY_CHECK = (
    "import ensurepip, sys, sysconfig;"
    f"sys.exit(not sys.version.startswith('{PYTHON_VERSION}.') or bool(sysconfig.get_config_var('Py_GIL_DISABLED')))"
)


def find_interpreter() -> str | None:
    """Return the first compatible interpreter. Each is executed, because a pyenv shim can exist and still fail."""
    executables = (shutil.which(f"python{PYTHON_VERSION}", path=directory) for directory in os.get_exec_path())
    for candidate in filter(None, [sys.executable, *executables]):
        if subprocess.run([candidate, "-c", COMPATIBILITY_CHECK], capture_output=True, check=False).returncode == 0:
            return candidate
    return None


def install_interpreter(prefix: Path) -> str:
    """Install conda-forge's CPython into `prefix`. Conda packages cannot be relocated, so a marker records success."""
    marker = prefix / "finished"
    if not marker.exists():
        print(f"Python {PYTHON_VERSION} was not found. Installing it from conda-forge into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        requirements = (REPOSITORY_ROOT / "requirements.txt").read_text().splitlines()
        requirement = next(line for line in requirements if line.startswith("py-rattler=="))
        with tempfile.TemporaryDirectory() as directory:
            subprocess.run([sys.executable, "-m", "venv", directory], check=True)
            pip_install = [f"{directory}/bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run(
                [*pip_install, "--only-binary=:all:", "--target", f"{directory}/site", requirement], check=True
            )
            sys.path.insert(0, f"{directory}/site")
            asyncio.run(install_conda_python(prefix, Path(directory)))
        marker.touch()
    return str(prefix / "bin" / f"python{PYTHON_VERSION}")


async def install_conda_python(prefix: Path, cache_directory: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"python {PYTHON_VERSION}.* *_cp{PYTHON_VERSION.replace('.', '')}"],
        gateway=rattler.Gateway(cache_dir=cache_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache_directory / "packages", show_progress=False)


def main(venv_directory: str, install_directory: str = str(REPOSITORY_ROOT / ".python")) -> None:
    try:
        interpreter = find_interpreter() or install_interpreter(Path(install_directory).absolute())
    except Exception as error:  # py-rattler's exceptions have no common base class
        sys.exit(
            f"Could not install Python {PYTHON_VERSION}: {error}\n"
            f"Install it so that python{PYTHON_VERSION} is on PATH, then run the command again."
        )
    subprocess.run([interpreter, "-m", "venv", "--clear", venv_directory], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
