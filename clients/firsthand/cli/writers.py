"""`firsthand writers`."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from firsthand.cli.operating import administering, database_option
from firsthand.cli.output import say, say_json, tell
from firsthand_ledger.credentials import Credential
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import MAX_PAYLOAD_BYTES, Standing, check_team_name, check_writer_name
from firsthand_proto.text import format_time, to_us

_HOST_STANDINGS = (Standing.HARNESS, Standing.MODEL, Standing.ENVIRONMENT)
_RATE = click.IntRange(0, sys.maxsize)

_folder_option = click.option(
    "-o",
    "--out",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for NAME.json. By default, this host's own credentials.",
)


@click.group()
def command() -> None:
    """Enrol, list, limit and revoke the ledger's writers.

    These commands work on the database itself, so the enrolment key never reaches a server.

    \b
    Examples:
      firsthand writers add build7 --standing host -o build7/ --database postgresql:///ledger
      firsthand writers add review --standing auditor --database postgresql:///ledger
      firsthand writers add pay-review --standing auditor --team payments --database postgresql:///ledger
      firsthand writers revoke build7-model --database postgresql:///ledger
    """


@command.command()
@click.argument("name")
@click.option(
    "--standing",
    type=click.Choice([*(standing.value for standing in Standing), "host"]),
    required=True,
    help="`host` enrols the three that `firsthand run` needs: NAME-harness, NAME-model and NAME-environment.",
)
@click.option(
    "--team",
    metavar="NAME",
    help="Put the writer in this team, for good. Its runs belong to the team; as an auditor, it sees only those.",
)
@click.option(
    "--non-signing", is_flag=True, help="A thin client, such as grpcurl. Its events cannot corroborate."
)
@click.option("--may-erase", is_flag=True, help="Let this auditor erase runs.")
@click.option("--print-token", is_flag=True, help="Print the token, and nothing else, on standard output.")
@_folder_option
@database_option
def add(
    name: str,
    standing: str,
    team: str | None,
    non_signing: bool,
    may_erase: bool,
    print_token: bool,
    folder: Path | None,
    database: str | None,
) -> None:
    """Enrol a writer, and save its credential."""
    wanted = (
        {f"{name}-{each}": each for each in _HOST_STANDINGS}
        if standing == "host"
        else {name: Standing(standing)}
    )
    for writer in wanted:
        check_writer_name(writer)
    if team is not None:
        check_team_name(team)
    _check_folder(folder)
    with administering(database, create=True) as (admin, place):
        folder = folder or place.credentials
        for writer, its_standing in wanted.items():
            keep = _saving_in(folder)
            credential = admin.enrol(
                writer, its_standing, keep, signs=not non_signing, may_erase=may_erase, team=team
            )
            role = f"{its_standing}, team {team}" if team else its_standing
            tell(f"enrolled {writer} ({role}); its credential is {folder / writer}.json")
            if print_token:
                say(credential.token)


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="A JSON object a line.")
@database_option
def list_writers(as_json: bool, database: str | None) -> None:
    """List every writer, revoked ones too."""
    with administering(database) as (admin, _):
        writers = admin.writers()
    width = max((len(writer.name) for writer in writers), default=0)
    for writer in writers:
        enrolled = format_time(to_us(writer.enrolled_at))
        revoked = format_time(to_us(writer.revoked_at)) if writer.revoked_at else None
        if as_json:
            spelled = {"key": writer.key.hex() or None, "enrolled_at": enrolled, "revoked_at": revoked}
            say_json({"version": 1, **asdict(writer), **spelled})
            continue
        key = f"key {writer.key.hex()[:12]}" if writer.key else "non-signing"
        state = f"revoked {revoked}" if revoked else f"enrolled {enrolled}"
        erases = "  may erase" if writer.may_erase else ""
        team = f"  team {writer.team}" if writer.team else ""
        say(f"{writer.name:{width}}  {writer.standing:11}  {key:16}  {state}{team}{erases}")


@command.command()
@click.argument("name")
@database_option
def revoke(name: str, database: str | None) -> None:
    """Shut a writer out for good. What it wrote stays valid."""
    with administering(database) as (admin, _):
        admin.revoke(name)
    tell(f"revoked {name}")


@command.command()
@click.argument("name")
@click.option("--token-only", is_flag=True, help="Keep the key, which is read from the present NAME.json.")
@_folder_option
@database_option
def rotate(name: str, token_only: bool, folder: Path | None, database: str | None) -> None:
    """Give a writer a new token and key. What it wrote stays valid."""
    check_writer_name(name)
    _check_folder(folder)
    with administering(database) as (admin, place):
        folder = folder or place.credentials
        admin.rotate(
            name, _saving_in(folder), keeping=Credential.load(folder / f"{name}.json") if token_only else None
        )
    tell(f"the old token no longer works; {name}'s new credential is {folder / name}.json")


@command.command()
@click.argument("name")
@click.option(
    "--max-event-bytes",
    type=click.IntRange(1, MAX_PAYLOAD_BYTES),
    help="Refuse a larger event from this writer.",
)
@click.option("--max-events-per-second", type=_RATE, help="0 is no limit.")
@click.option("--max-bytes-per-second", type=_RATE, help="0 is no limit.")
@database_option
def limit(name: str, database: str | None, **limits: int | None) -> None:
    """Set a writer's limits. One that is left out goes back to the server's default."""
    with administering(database) as (admin, _):
        admin.limit(name, limits)
    tell(f"set the limits of {name}")


def _check_folder(folder: Path | None) -> None:
    from firsthand.cli.files import check_outputs

    # Any new file's name will do. Whether a credential may be replaced is for `_saving_in` to say.
    check_outputs({"-o": folder and folder / ".credential"})


def _saving_in(folder: Path) -> Callable[[Credential], None]:
    def save(credential: Credential) -> None:
        path = folder / f"{credential.name}.json"
        if path.exists() and Credential.load(path).ledger != credential.ledger:
            raise FirsthandError(f"{path} is a credential for another ledger; choose another folder with -o")
        credential.save_in(folder)

    return save
