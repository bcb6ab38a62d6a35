"""Entry point of the `thinkworth` command and of `python -m thinkworth`."""

import atexit
import os
import sys
from socket import socket

from thinkworth.runner.cli.main import run_command


def _run_server(listener: socket, worker_token: str | None) -> None:
    from thinkworth.app import run_server  # imports Streamlit, which only `serve` needs

    run_server(listener, worker_token)


def main() -> None:
    exit_code: object = None

    # Exit handlers run in reverse order of registration, so this one follows those that the command registers.
    @atexit.register
    def skip_interpreter_teardown() -> None:
        """Freeing the libraries' objects takes most of a second. gc.freeze() avoids that too, but DuckDB aborts."""
        if isinstance(exit_code, int):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(exit_code)

    try:
        run_command(_run_server)
    except SystemExit as error:
        exit_code = error.code
        raise


if __name__ == "__main__":
    main()
