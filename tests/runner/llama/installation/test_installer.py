import sys

import pytest
from support.helpers import ignore_progress

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.installation import installer


def test_failed_build_raises_and_installs_no_binary(empty_cache, monkeypatch):
    def fetch_invalid_source(work_directory, progress):
        (work_directory / "CMakeLists.txt").write_text('project(invalid NONE)\nmessage(FATAL_ERROR "invalid source")')
        return work_directory

    monkeypatch.setattr(installer, "_fetch_source", fetch_invalid_source)
    monkeypatch.setenv("CXX", sys.executable)
    with pytest.raises(UserError, match="Configuring llama-server failed"):
        installer.install_native(ignore_progress)
    assert not [path for path in paths.get_cache_directory("llama-server").rglob("llama-server") if path.is_file()]
