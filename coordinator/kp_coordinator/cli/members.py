"""Letting organisations in, listing them, and putting them out."""

from typing import Annotated

import typer

from kp_coordinator.cli.context import open_home
from kp_proto.errors import ValidationError
from kp_runtime.terminal import JsonOption, print_fields, print_json, print_table, say, warn

Name = Annotated[str, typer.Argument(help="The organisation, as every member will see it.")]


def invite(
    context: typer.Context,
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Each organisation, as every member will see it.")
    ],
    hours: Annotated[float, typer.Option(help="How long the invitation lasts.")] = 72,
    as_json: JsonOption = False,
) -> None:
    """Print a token that lets one node join, once. Several names give a line each, and a JSON list."""
    from kp_coordinator.membership import enrolment

    if len({name.casefold() for name in names}) < len(names):
        raise ValidationError("a name is given twice")
    home, invitations = open_home(context), []
    with home.database.transaction():
        for name in names:
            token, expires_at = enrolment.invite(home, name, hours)
            invitations.append({"name": name, "token": token, "expires_at": expires_at})
    if as_json:
        print_json(invitations if len(names) > 1 else invitations[0])
    elif len(names) > 1:
        print_fields({invitation["name"]: invitation["token"] for invitation in invitations})
        warn(f"Send each its token privately, for `kp-node join TOKEN`. It works once, until {expires_at}.")
    else:
        say(token)
        warn(f"Send this privately to {name}, for `kp-node join TOKEN`. It works once, until {expires_at}.")


def members(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the members, with their KP-REP scores and tiers, and the invitations."""
    from kp_coordinator.membership import reputation
    from kp_coordinator.membership.members import standings
    from kp_proto.identity import fingerprint

    home = open_home(context)
    online = set(home.online() or ())
    rows = []
    for standing in standings(home.database):
        points = reputation.points(home.database, standing.account) if standing.account else None
        rows.append(
            {
                "name": standing.name,
                "fingerprint": fingerprint(standing.identity) if standing.identity else None,
                "state": standing.state,
                "online": standing.state == "active" and standing.name in online,
                "score": None if points is None else reputation.as_score(points),
                "tier": None if points is None else reputation.tier(points),
            }
        )
    if as_json:
        print_json(rows)
    elif rows:
        cells = ((row | {"online": "yes" if row["online"] else "no"}).values() for row in rows)
        print_table(("Name", "Fingerprint", "State", "Online", "Score", "Tier"), map(list, cells))
    else:
        say("No members yet: run `kp-coordinator invite NAME`.")


def revoke(context: typer.Context, name: Name, as_json: JsonOption = False) -> None:
    """End a membership or an invitation, at once and on open connections too."""
    from kp_coordinator.membership.members import revoke

    revoke(open_home(context).database, name)
    if as_json:
        print_json({"name": name, "state": "revoked"})
    else:
        say(f"Revoked {name}. What it gave the pool stays, until `kp-coordinator pool purge NAME`.")
