import pytest

from thinkworth.runner.llama.server.offload import parse_offload

VULKAN_LINES = (
    "using device Vulkan0 (Arc (DG2)) (unknown id) - 2048 MiB free",
    "using device Vulkan1 (Idle card) (0000:02:00.0) - 2048 MiB free",
)


def format_load_log(layer_count, buffers, device_lines=VULKAN_LINES):
    lines = [
        "llama_model_loader: loaded meta data with 25 key-value pairs and 272 tensors from m.gguf",
        *(f"llama_prepare_model_devices: {line}" for line in device_lines),
        f"load_tensors: offloaded {layer_count}/31 layers to GPU",
        *(f"load_tensors: {name:>20} buffer size = {size:8.2f} MiB" for name, size in buffers.items()),
    ]
    return "".join(f"0.01.038.843 I {line}\n" for line in lines)


DRY_RUN_LOG = format_load_log(31, {"Vulkan0 model": 0, "Vulkan0 compute": 101.51})

FULL_LOG = format_load_log(31, {"CPU_Mapped model": 28.69, "Vulkan0 model": 136.4})

PARTIAL_LOG = format_load_log(5, {"CPU_Mapped model": 136.4, "Vulkan0 model": 43.05})

OVERFLOW_LOG = "common_params_fit_impl:   - Vulkan0 (Arc (DG2)): 31 layers ( 9 overflowing),    900 MiB used\n"


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (DRY_RUN_LOG + FULL_LOG, ["Arc (DG2)"]),
        (DRY_RUN_LOG + PARTIAL_LOG + FULL_LOG, ["Arc (DG2) (5 of 31 layers)"]),
        (DRY_RUN_LOG + OVERFLOW_LOG + FULL_LOG, ["Arc (DG2) (31 of 31 layers; some experts on the CPU)"]),
        (format_load_log(0, {"CPU_Mapped model": 136.4, "Vulkan0 compute": 3.38}), ["Arc (DG2) (0 of 31 layers)"]),
        (format_load_log(31, {"CPU_Mapped model": 136.4, "Vulkan_Host compute": 3.26}), []),
    ],
    ids=["full", "partial with a draft model", "experts", "prompts only", "claimed without a device"],
)
def test_offload_is_read_from_the_main_model_load(log, expected):
    assert parse_offload(log).describe_gpus() == expected


@pytest.mark.parametrize(
    "member_lines",
    [["- device 0: CUDA0 (NVIDIA L4)", "- device 1: CUDA2 (Tesla T4)"], ["- device 0: CUDA0", "- device 1: CUDA2"]],
    ids=["default devices", "with --device"],
)
def test_tensor_split_records_its_member_gpus(member_lines):
    devices = {"CUDA0": "NVIDIA L4", "CUDA1": "Idle card", "CUDA2": "Tesla T4", "CPU": "AMD EPYC"}
    log = "".join(f"I cmn  common_param:   - {name:8}: {text} (9 MiB, 8 MiB free)\n" for name, text in devices.items())
    device_lines = [*member_lines, "using device Meta() (Meta()) (unknown id) - 16 MiB free"]
    log += 2 * format_load_log(31, {"CPU_Mapped model": 28.69, "Meta() model": 68.2}, device_lines)
    assert parse_offload(log).describe_gpus() == ["NVIDIA L4", "Tesla T4"]


def test_rpc_devices_are_recorded_by_address():
    devices = {"RPC0": "idle:50052", "RPC1": "gpu_host:50052", "CUDA0": "NVIDIA L4"}
    device_lines = [f"using device {name} ({text}) (unknown id) - 8 MiB free" for name, text in devices.items()]
    buffers = {"RPC0[gpu_host:50052] model": 68.2, "CUDA0 model": 68.2, "CUDA_Host compute": 3.26}
    offload = parse_offload(format_load_log(31, buffers, device_lines))
    assert offload.describe_gpus() == ["RPC gpu_host:50052", "NVIDIA L4"]
