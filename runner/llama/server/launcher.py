"""Launch a managed llama-server: bound to loopback, with an API key and a log, and killed on exit."""

import secrets
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from thinkworth.runner import paths
from thinkworth.runner.errors import ServerUnavailableError, UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.progress import ProgressCallback, acquire_file_lock
from thinkworth.runner.llama.server.devices import Placement
from thinkworth.runner.llama.server.flags import check_input_files, get_clean_environment, has_flag
from thinkworth.runner.llama.server.offload import LOG_FLAGS, Offload, parse_offload
from thinkworth.runner.llama.server.sizing import SlotConfig
from thinkworth.runner.logs import logger
from thinkworth.runner.processes import read_log_excerpt, run_child_process

STARTUP_TIMEOUT_SECONDS = 1800
MAX_CONTEXT_WITHOUT_FLASH = 16384
TEMPLATE_FILE = "template.jinja"
_THREAD_FLAGS = ("-t", "--threads", "-C", "--cpu-mask", "--numa")


@dataclass(frozen=True)
class LaunchConfig:
    binary: Path
    model_file: Path
    template: str | None  # None uses the model's template
    budget_message: str | None
    slot_config: SlotConfig
    flags: tuple[str, ...] = ()  # extra flags from the operator
    placement: Placement = field(default_factory=Placement)

    @property
    def output_flags(self) -> list[str]:
        """The flags that affect the model's output."""
        # With Jinja on, --chat-template treats any name but chatml as literal template text, so a file is used.
        template = [] if self.template is None else ["--chat-template-file", TEMPLATE_FILE]
        return ["--jinja", *template, *self.flags]

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables that pass the untrusted `budget_message` outside the command line."""
        return {} if self.budget_message is None else {"LLAMA_ARG_THINK_BUDGET_MESSAGE": self.budget_message}

    @property
    def speed_flags(self) -> list[str]:
        slots, context = self.slot_config.slots, self.slot_config.context
        flags = ["--parallel", str(slots), "--ctx-size", str(slots * context), "--cache-ram", "0"]
        # A CPU generates faster without flash attention, but then needs memory that grows with the context.
        disable_flash = context <= MAX_CONTEXT_WITHOUT_FLASH and not self.placement.is_accelerated
        disable_flash &= {"-ctv", "--cache-type-v"}.isdisjoint(self.flags)  # quantised values need flash attention
        if (thread_limit := resources.get_thread_limit()) and not has_flag(self.flags, *_THREAD_FLAGS):
            flags += ["--threads", str(thread_limit)]
        return [*flags, *self.placement.device_flags, "--flash-attn", "off" if disable_flash else "auto"]


@dataclass(frozen=True)
class ManagedServer:
    server: Server
    command: list[str]
    directory: Path  # working directory, where slots are saved
    pid: int
    offload: Offload


def build_tuning_environment(flags: tuple[str, ...] = (), *, accelerated: bool = False) -> dict[str, str]:
    """Return variables that enable huge pages and pin threads to cores. The user's variables take precedence."""
    # Under a CPU quota, every container on the host would pin its threads to the same first cores.
    is_unpinned = accelerated or has_flag(flags, *_THREAD_FLAGS) or resources.has_cpu_quota()
    affinity = {} if is_unpinned else {"OMP_PROC_BIND": "close", "OMP_PLACES": "cores"}
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **affinity}


@contextmanager
def start_server(launch: LaunchConfig, log_path: Path, progress: ProgressCallback) -> Iterator[ManagedServer]:
    check_input_files(launch.flags)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = Server(f"http://127.0.0.1:{port}", secrets.token_urlsafe())
    can_offload = bool(launch.placement.devices) or has_flag(launch.flags, "--rpc")
    command = [str(launch.binary), "--model", str(launch.model_file), *(LOG_FLAGS if can_offload else ())]
    command += [*launch.speed_flags, *launch.output_flags]
    command += ["--slot-save-path", ".", "--host", "127.0.0.1", "--port", str(port)]
    environment = build_tuning_environment(launch.flags, accelerated=launch.placement.is_accelerated)
    # The API key is passed in the environment, since every user of the machine can read a command line.
    environment |= get_clean_environment() | launch.environment | {"LLAMA_API_KEY": server.api_key or ""}
    with ExitStack() as stack, ExitStack() as load_lock:
        if can_offload:  # Dask workers on one host share a log, and their loader lines must not interleave
            load_lock.enter_context(acquire_file_lock(paths.get_cache_directory("locks") / log_path.stem, progress))
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="thinkworth-")))
        environment["XDG_CONFIG_HOME"] = str(directory)  # prevents loading options from the user's config.ini
        if launch.template is not None:
            (directory / TEMPLATE_FILE).write_bytes(launch.template.encode())
        output = stack.enter_context(log_path.open("ab", buffering=0))
        log_offset = output.tell()
        with suppress(OSError):  # a full disk need not stop the server
            output.write(f"$ {shlex.join(command)}\n".encode())
        child = run_child_process(command, directory, cwd=directory, env=environment, stdout=output, stderr=output)
        try:
            process = stack.enter_context(child)
        except OSError as error:
            raise UserError(f"Cannot run {launch.binary}: {error.strerror}. Check THINKWORTH_LLAMA_SERVER.") from error
        logger.info("Started llama-server (PID %d), which logs to %s.", process.pid, log_path.name)
        _wait_until_ready(process, server, launch, log_path, progress)
        offload = _read_offload(log_path, log_offset) if can_offload else Offload()
        load_lock.close()
        yield ManagedServer(server, command, directory, process.pid, offload)


def _read_offload(log_path: Path, offset: int) -> Offload:
    """Parse the log from `offset`, skipping earlier server starts."""
    with log_path.open("rb") as file:
        file.seek(offset)
        offload = parse_offload(file.read().decode(errors="replace"))
    if offload is None:
        raise UserError(
            "llama-server did not log where it loaded the model, so the GPU offload cannot be verified. "
            f"Remove any flag that reduces its logging, and check that {log_path} can be written."
        )
    return offload


def _wait_until_ready(
    process: subprocess.Popen[bytes], server: Server, launch: LaunchConfig, log_path: Path, progress: ProgressCallback
) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        progress(f"Loading {launch.model_file.name}", None)
        with suppress(UserError):
            if server.send_request("/health").is_success:
                return
        time.sleep(0.05)
    was_killed = process.returncode in (-signal.SIGKILL, -signal.SIGTERM)
    raise (ServerUnavailableError if was_killed else UserError)(
        f"llama-server could not start with {launch.model_file}:\n{read_log_excerpt(log_path)}\n"
        f"Check that the model file is complete and fits in memory, and that the template is valid. See {log_path}."
    )
