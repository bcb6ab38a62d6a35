"""The wheel, lock files and declared dependencies are complete."""

import re
import runpy
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[2]


def test_every_source_file_is_in_the_wheel():
    listing = subprocess.run(
        ["git", "ls-files", "db", "pages", "runner", ".streamlit"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    if listing.returncode:
        pytest.skip("this is not a git checkout")
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    patterns = [
        f"{package.replace('.', '/')}/{pattern.replace('**/', '')}"
        for package, package_patterns in settings["package-data"].items()
        for pattern in package_patterns
    ]
    for name in listing.stdout.split():
        path = Path("thinkworth", name)
        if path.suffix == ".py":
            assert ".".join(path.parent.parts) in settings["packages"], name
        else:
            assert any(fnmatch(str(path), pattern) for pattern in patterns), name


def test_every_declared_dependency_is_in_its_lock():
    """Lock files are installed without dependency resolution, so an omission fails only on a clean machine."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements_by_lock = {
        "requirements.txt": project["dependencies"],
        "requirements-dev.txt": project["optional-dependencies"]["dev"],
    }
    for lock_file, declared_packages in requirements_by_lock.items():
        locked_packages = {line.partition("==")[0] for line in (ROOT / lock_file).read_text().splitlines()}
        assert {re.match(r"[\w-]+", requirement)[0].lower() for requirement in declared_packages} <= locked_packages


def test_python_version_matches_in_every_config_file():
    version = (ROOT / ".python-version").read_text().strip()
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert settings["project"]["requires-python"] == f"=={version}.*"
    assert settings["tool"]["mypy"]["python_version"] == version
    assert settings["tool"]["ruff"]["target-version"] == f"py{version.replace('.', '')}"
    assert re.findall(r"FROM python:([\d.]+)", (ROOT / "Dockerfile").read_text()) == [version]


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared_packages = {
        Requirement(requirement).name
        for requirement in project["dependencies"] + project["optional-dependencies"]["dask"]
    }
    sources = [ROOT / "app.py", *(path for name in ("db", "pages", "runner") for path in (ROOT / name).rglob("*.py"))]
    pattern = re.compile(r"^ *(?:from|import) (\w+)[\w.]*(?= import | as |$|  #)", re.MULTILINE)
    modules = {module for path in sources for module in pattern.findall(path.read_text())}
    assert {"streamlit", "duckdb", "distributed"} <= modules
    distributions = packages_distributions()
    for module in modules - sys.stdlib_module_names - {"thinkworth"}:
        assert declared_packages & set(map(canonicalize_name, distributions[module])), module


def test_interpreter_search_skips_a_broken_shim(tmp_path, monkeypatch):
    find_interpreter = runpy.run_path(str(ROOT / "scripts" / "create_venv.py"))["find_interpreter"]
    name = f"python{(ROOT / '.python-version').read_text().strip()}"
    shim, working_interpreter = tmp_path / "shims" / name, tmp_path / "bin" / name
    for program, command in [(shim, "exit 127"), (working_interpreter, f'exec "{sys.executable}" "$@"')]:
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\n{command}\n")
        program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(shim))
    monkeypatch.setenv("PATH", str(shim.parent))
    assert find_interpreter() is None
    monkeypatch.setenv("PATH", f"{shim.parent}:{working_interpreter.parent}")
    assert find_interpreter() == str(working_interpreter)
