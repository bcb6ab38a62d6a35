"""The `backup` and `restore` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def create_backup(
    file: Annotated[Path, Argument(help="Such as thinkworth-monday.duckdb.")],
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Back up all data to one file. Active runs continue."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.service.export import exporters

    exporters.validate_output_paths([file])
    with connect_workspace(print_notice) as workspace:
        workspace.backups.create_backup(str(file.absolute()), force)
    print_notice(f"Wrote {file}.")


def restore_backup(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="From `thinkworth backup`.")],
) -> None:
    """Replace all data with a backup. The previous data is saved to a file."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    with connect_workspace(print_notice) as workspace:
        undo_path = workspace.backups.restore_backup(str(file.absolute()))
    print_notice(f"Restored {file}. To undo that: thinkworth restore {undo_path}")
    print_notice("A backup holds no sessions or tokens. See `thinkworth people list` for who needs a new link.")
