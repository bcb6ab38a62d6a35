import pytest
from support.helpers import ignore_progress

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.installation import binary, installer


def write_executable(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("features", "devices", "is_optimized"),
    [
        ("CPU : SSE3 = 1 | AVX = 1 | AVX2 = 1", "", True),
        ("CPU : SSE3 = 1", "", False),
        ("CUDA : ARCHS = 890 | CPU : ", "  CUDA0: NVIDIA L4 (22478 MiB, 22290 MiB free)", True),
        ("CUDA : ARCHS = 890 | CPU : ", "  (none)", False),
    ],
)
def test_binary_on_path_requires_simd_or_gpu(tmp_path, monkeypatch, features, devices, is_optimized):
    script = f"echo '{devices}'; echo 'system_info: n_threads = 2 | {features}' >&2; exit 1"
    executable = write_executable(tmp_path / "llama-server", script)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("THINKWORTH_LLAMA_SERVER", raising=False)
    monkeypatch.setattr(resources, "get_cpu_flags", lambda: ["avx", "avx2"])
    monkeypatch.setattr(installer, "select_gpu_build", lambda: None)
    monkeypatch.setattr(installer, "install_native", lambda progress: tmp_path / "compiled")
    assert binary.find_binary(ignore_progress).path == (executable if is_optimized else tmp_path / "compiled")


def test_real_binary_reports_system_info(llama_binary, monkeypatch):
    monkeypatch.setattr(resources, "get_cpu_flags", list)
    assert binary.is_optimized_for_host(llama_binary)


def test_configured_binary_must_exist(monkeypatch):
    monkeypatch.setenv("THINKWORTH_LLAMA_SERVER", "/no/such/llama-server")
    with pytest.raises(UserError, match="must name an executable"):
        binary.find_binary(ignore_progress)
