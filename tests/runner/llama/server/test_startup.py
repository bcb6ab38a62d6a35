import os
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from support.helpers import ignore_progress

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.server import startup
from thinkworth.runner.llama.server.devices import Device, Placement, plan_placement
from thinkworth.runner.llama.server.launcher import LaunchConfig
from thinkworth.runner.llama.server.offload import Offload
from thinkworth.runner.llama.server.sizing import SlotConfig

GIB = 2**30

L4, INTEGRATED = "NVIDIA L4", "Intel(R) Iris(R) Xe Graphics (ADL GT2)"


@pytest.fixture
def start_with_slot_capacity(small_model, tmp_path, monkeypatch):
    def start_fake_server(capacity, *, can_shrink, flags=(), displaced_layer_count=20):
        @contextmanager
        def start_server(launch, log_path, progress):
            layer_count = 31 if launch.slot_config.slots <= capacity else displaced_layer_count
            yield SimpleNamespace(slots=launch.slot_config.slots, offload=Offload((L4,), layer_count, 31))

        monkeypatch.setattr(startup, "start_server", start_server)
        placement = Placement((Device("CUDA0", L4, 20 * GIB),))
        launch = LaunchConfig(tmp_path, small_model, None, None, SlotConfig(32, 512), flags, placement)
        with startup.start_verified_server(launch, tmp_path / "log", ignore_progress, can_shrink=can_shrink) as server:
            return server.slots

    return start_fake_server


def test_slots_are_halved_until_every_layer_is_offloaded(start_with_slot_capacity):
    assert start_with_slot_capacity(10, can_shrink=True) == 8


@pytest.mark.parametrize(("capacity", "can_shrink"), [(10, False), (0, True)])
def test_unplanned_partial_offload_is_an_error(start_with_slot_capacity, capacity, can_shrink):
    with pytest.raises(UserError, match=r"planned for CUDA0 .* NVIDIA L4 \(20 of 31 layers\)"):
        start_with_slot_capacity(capacity, can_shrink=can_shrink)


def test_layer_flag_accepts_a_partial_offload_but_not_zero_layers(start_with_slot_capacity):
    assert start_with_slot_capacity(0, can_shrink=True, flags=("-ngl", "auto")) == 32
    with pytest.raises(UserError, match="0 of 31 layers"):
        start_with_slot_capacity(0, can_shrink=True, flags=("-ngl", "auto"), displaced_layer_count=0)


def test_real_server_without_planned_offload_is_rejected(llama_binary, small_model, tmp_path):
    placement = Placement((Device("CUDA0", L4, 20 * GIB),))
    launch = LaunchConfig(llama_binary, small_model, None, None, SlotConfig(1, 512), ("--device", "none"), placement)
    context_manager = startup.start_verified_server(launch, tmp_path / "log", ignore_progress, can_shrink=True)
    with pytest.raises(UserError, match="loaded it on the CPU"), context_manager:
        pass


def test_real_server_reports_its_pid_and_the_planned_gpus(llama_binary, small_model, tmp_path):
    placement = plan_placement(llama_binary)
    launch = LaunchConfig(llama_binary, small_model, None, None, SlotConfig(1, 512), placement=placement)
    with startup.start_verified_server(launch, tmp_path / "log", ignore_progress, can_shrink=False) as server:
        assert psutil.Process(server.pid).ppid() == os.getpid()
        assert server.offload.describe_gpus() == [device.description for device in placement.devices]
