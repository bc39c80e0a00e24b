"""`acclimate user`. Each command imports the database's machinery itself, so that `--help` is instant."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from acclimate.tasks.store.workspace import Workspace

commands = typer.Typer(help="Accounts. Once there is one, everyone must log in.", no_args_is_help=True)


@commands.command()
def add(
    name: str, project: Annotated[str | None, typer.Option(help="Its project. Default: the shared one.")] = None
) -> None:
    """Make an account. The password is asked for, or read from a pipe."""
    from acclimate.tasks.accounts import accounts, projects

    workspace = _workspace()
    project_id = projects.id_of(workspace, project)
    account = accounts.add(workspace, name, _password(), project_id)
    typer.echo(f"Made the account {account.name}.")
    if account.is_admin:
        typer.echo("It is the administrator: its Account page leads to the other accounts and the projects.")


@commands.command()
def admin(name: str) -> None:
    """Let an account manage accounts and projects in the browser."""
    from acclimate.tasks.accounts import accounts

    accounts.set_admin(_workspace(), name, is_admin=True)
    typer.echo(f"{accounts.normalised(name)} is an administrator.")


@commands.command()
def password(name: str) -> None:
    """Give an account a new password, and end its sessions."""
    from acclimate.tasks.accounts import accounts

    accounts.set_password(_workspace(), name, _password())
    typer.echo("Changed the password.")


@commands.command()
def remove(name: str) -> None:
    """Remove an account, with its sessions and tokens."""
    from acclimate.tasks.accounts import accounts

    accounts.remove(_workspace(), name)
    typer.echo("Removed the account.")


@commands.command("list")
def list_accounts() -> None:
    """Print the accounts' names."""
    from acclimate.tasks.accounts import accounts

    for name in accounts.names(_workspace()):
        typer.echo(name)


@commands.command()
def token(name: str, label: Annotated[str, typer.Option(help="What the token is for.")] = "script") -> None:
    """Print a new API token. Revoke it on the Account page."""
    from acclimate.tasks.accounts import credentials

    typer.echo(credentials.add_token(_workspace(), name, label).token)


def _workspace() -> "Workspace":
    from acclimate.app.settings import load_settings

    return load_settings().workspace()


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
