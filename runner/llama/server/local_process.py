"""Inspect a local server's process for settings that its HTTP API does not expose."""

import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil

from thinkworth.runner.llama.client.endpoint import Server

_SPEED_FLAGS = {"-t", "--threads", "-tb", "--threads-batch", "-dev", "--device", "-mg", "--main-gpu"}
_SLOT_FLAGS, _UNIFIED_KV_FLAGS = {"-np", "--parallel"}, {"-kvu", "--kv-unified"}
_SECRET_FLAGS = {"--api-key", "-hft", "--hf-token"}
_OUTPUT_NEUTRAL_FLAGS = {
    *("-m", "--model", "-a", "--alias", "--chat-template", "--chat-template-file"),  # compared by file content
    *("--host", "--port", "--api-key", "--api-key-file", "--log-file", "--slot-save-path", "--metrics", "--no-webui"),
    *("-c", "--ctx-size", *_SLOT_FLAGS, *_UNIFIED_KV_FLAGS, *_SPEED_FLAGS),
}
_VARIABLE_PATTERN = re.compile(r"LLAMA_ARG_(?!(?:HOST|PORT|ALIAS|API_KEY_FILE|LOG_\w+|THREADS|MAIN_GPU|DEVICE)$)")


@dataclass(frozen=True)
class ServerProcess:
    identity: tuple[int, float]  # pid and start time
    flags: dict[str, str]
    output_variables: list[tuple[str, str]]  # llama-server also reads its flags from LLAMA_ARG_* variables

    @property
    def output_flags(self) -> list[tuple[str, str]]:
        return sorted(flag for flag in self.flags.items() if flag[0] not in _OUTPUT_NEUTRAL_FLAGS)

    def format_output_flags(self) -> str:
        """Format the flags for a stored record, which may be exported: without directories or access tokens."""
        public_flags = (flag for flag in self.output_flags if flag[0] not in _SECRET_FLAGS)
        return " ".join(f"{name} {re.sub(r'[^,]*/', '', value)}".strip() for name, value in public_flags)

    @property
    def speed_flags(self) -> list[str]:
        return [f"{name} {value}" for name, value in sorted(self.flags.items()) if name in _SPEED_FLAGS]

    @property
    def has_unified_kv(self) -> bool:
        """Whether all slots share the context size that each reports."""
        return _SLOT_FLAGS.isdisjoint(self.flags) or not _UNIFIED_KV_FLAGS.isdisjoint(self.flags)


def find_server_process(server: Server, model_path: str) -> ServerProcess | None:
    """Find the listening process. Its arguments must include `model_path`, to exclude tunnels and proxies."""
    port = urlsplit(server.url).port
    for process in psutil.process_iter() if server.is_local else ():
        with suppress(psutil.Error):
            if model_path in (command := process.cmdline()) and _is_listening(process, port):
                variables = sorted(item for item in process.environ().items() if _VARIABLE_PATTERN.match(item[0]))
                return ServerProcess((process.pid, process.create_time()), _parse_arguments(command[1:]), variables)
    return None


def find_listener_pid(server: Server) -> int | None:
    """Return the id of the local process that listens on the server's port, if it is visible to this user."""
    port = urlsplit(server.url).port
    with suppress(psutil.Error):
        sockets = psutil.net_connections("tcp") if server.is_local else []
        listeners = (socket for socket in sockets if socket.status == psutil.CONN_LISTEN)
        return next((socket.pid for socket in listeners if socket.laddr and socket.laddr.port == port), None)
    return None


def _is_listening(process: psutil.Process, port: int | None) -> bool:
    sockets = process.net_connections("tcp")
    return any(socket.status == psutil.CONN_LISTEN and socket.laddr.port == port for socket in sockets)


def _parse_arguments(arguments: list[str]) -> dict[str, str]:
    flags, name = dict[str, list[str]](), ""
    for argument in arguments:
        is_secret = name in _SECRET_FLAGS and not flags[name]  # a generated key may begin with a hyphen
        if argument.startswith("-") and not argument[1:2].isdigit() and not is_secret:
            flags.setdefault(name := argument, [])
        else:
            flags.setdefault(name, []).append(argument)
    return {name: " ".join(values) for name, values in flags.items()}
