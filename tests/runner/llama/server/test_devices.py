import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.server.devices import RESERVED_BYTES, Placement, plan_placement

GIB = 2**30

L4, INTEGRATED = "NVIDIA L4", "Intel(R) Iris(R) Xe Graphics (ADL GT2)"

CUDA_AND_VULKAN = {"CUDA0": L4, "CUDA1": L4, "Vulkan0": INTEGRATED, "Vulkan1": L4, "Vulkan2": L4}


@pytest.fixture
def plan_for_devices(tmp_path, monkeypatch):
    def plan_devices(devices, flags=""):
        rows = [f"  {name}: {description} (24576 MiB, 20480 MiB free)" for name, description in devices.items()]
        output = "\n".join(["Available devices:", *rows, "  BLAS: MKL (0 MiB, 0 MiB free)"])
        (binary := tmp_path / "llama-server").write_text(f"#!/bin/sh\necho '{output}'\n")
        binary.chmod(0o755)
        return plan_placement(binary, flags.split())

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(resources, "get_available_memory", lambda: 8 * GIB)
    return plan_devices


@pytest.mark.parametrize(
    ("devices", "flags", "expected_names", "expected_flags"),
    [
        ({}, "", "", ""),
        ({"ROCm0": "AMD Radeon RX 7900 XTX", "ROCm1": "AMD Radeon Graphics"}, "", "ROCm0", ""),
        ({"Vulkan0": INTEGRATED, "Vulkan1": "Intel(R) Arc(tm) A770 Graphics (DG2)"}, "", "Vulkan1", ""),
        (CUDA_AND_VULKAN, "", "CUDA0 CUDA1", "--device CUDA0,CUDA1"),
        (CUDA_AND_VULKAN, "-sm none -mg 1", "CUDA1", "--device CUDA0,CUDA1"),
        (CUDA_AND_VULKAN, "-dev Vulkan1", "Vulkan1", ""),
        (CUDA_AND_VULKAN, "--device none", "", ""),
    ],
)
def test_binary_and_flags_determine_devices(plan_for_devices, devices, flags, expected_names, expected_flags):
    placement = plan_for_devices(devices, flags)
    assert [device.name for device in placement.devices] == expected_names.split()
    assert list(placement.device_flags) == expected_flags.split()


def test_vulkan_respects_cuda_visible_devices(plan_for_devices, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert plan_for_devices({"Vulkan0": L4}) == Placement(device_flags=("--device", "none"))


@pytest.mark.parametrize(("flags", "message"), [("-ngl 99", "no usable GPU"), ("-dev CUDA0", "Choose from: none")])
def test_gpu_flags_are_rejected_for_a_binary_without_gpus(plan_for_devices, flags, message):
    with pytest.raises(UserError, match=message):
        plan_for_devices({}, flags)


@pytest.mark.parametrize(
    ("devices", "flags", "expected_bytes"),
    [
        ({}, "", 4 * GIB),
        ({"CUDA0": L4}, "", 16 * GIB - RESERVED_BYTES),
        (CUDA_AND_VULKAN, "", 36 * GIB - 2 * RESERVED_BYTES),
        ({"CUDA0": L4}, "-ngl 0", 4 * GIB),
        ({"CUDA0": L4}, "-ngl 16", 12 * GIB),
        ({"CUDA0": L4}, "-nkvo", 8 * GIB),
        ({"MTL0": "Apple M2"}, "", 4 * GIB),
        ({"CUDA0": "NVIDIA GB10"}, "", 4 * GIB),
    ],
)
def test_spare_bytes_depend_on_cache_placement(plan_for_devices, devices, flags, expected_bytes):
    assert plan_for_devices(devices, flags).compute_spare_bytes(4 * GIB, 32, flags.split()) == expected_bytes
