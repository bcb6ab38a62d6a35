"""The `people` commands, which manage dashboard users."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from thinkworth.runner.cli.commands.options import Json
from thinkworth.runner.errors import UserError

if TYPE_CHECKING:
    from thinkworth.runner.service.users import SignInLink
    from thinkworth.runner.service.workspace import WorkspaceClient

app = Typer(help="Invite users to the dashboard, and revoke their access.", no_args_is_help=True)


class Role(StrEnum):
    viewer = "viewer"
    editor = "editor"


@app.command("list")
def list_users(json: Json = False) -> None:
    """List the users who have access."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text
    from thinkworth.runner.cli.report_output import print_json

    with connect_workspace(print_notice) as workspace:
        users = workspace.users.list_users()
    if json:
        print_json({"people": users})
        return
    for user in users:
        print(f"{user.role:<7} {'signed in' if user.signed_in else 'invited':<10} {sanitize_text(user.name)}")


@app.command("invite")
def invite_user(
    name: str, role: Annotated[Role, Option(help="Only an editor can change anything.")] = Role.viewer
) -> None:
    """Add a user and print their sign-in link."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    with connect_workspace(print_notice) as workspace:
        _print_link(workspace.users.invite_user(name, "editor" if role is Role.editor else "viewer"))


@app.command("link")
def create_link(name: Annotated[str | None, Argument(help="[the owner]")] = None) -> None:
    """Print a new sign-in link for an existing user."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    with connect_workspace(print_notice) as workspace:
        _print_link(workspace.users.create_link(_find_user_id(workspace, name)))


@app.command("revoke")
def revoke_user(name: str) -> None:
    """Revoke a user's access immediately. The owner is only signed out everywhere."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    with connect_workspace(print_notice) as workspace:
        workspace.users.revoke_user(_find_user_id(workspace, name))
    print_notice(f"{name}'s links, sessions and token no longer work.")


def _find_user_id(workspace: WorkspaceClient, name: str | None) -> str:
    users = workspace.users.list_users()
    for user in users:
        if name is None or user.name.casefold() == " ".join(name.split()).casefold():
            return user.id
    raise UserError(f"There is no user named {name!r}. Choose from: {', '.join(user.name for user in users)}.")


def _print_link(link: SignInLink) -> None:
    from thinkworth.runner.api.client import discover_dashboard
    from thinkworth.runner.api.origin_middleware import get_public_url
    from thinkworth.runner.cli.console import print_notice

    local_url, _ = discover_dashboard() or ("http://127.0.0.1:8501", None)
    print_notice(f"This link signs {link.name} in. It works once, within a week.")
    print(f"{get_public_url() or local_url}{link.path}")
