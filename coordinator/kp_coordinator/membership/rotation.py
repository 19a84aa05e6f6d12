"""Replacing the authority and the witness key, in two steps, so that no member is shut out.

Members learn of both over connections that the old authority vouches for, and renew their certificates under
the new one. Only then is the old one dropped.
"""

from kp_coordinator.base.authority import Authority
from kp_coordinator.base.home import Home
from kp_coordinator.membership import members
from kp_coordinator.membership.witness import Witness
from kp_proto.errors import ConflictError
from kp_runtime.files import daemon_lock


def begin(home: Home) -> None:
    """If it is interrupted, running it again finishes it."""
    with daemon_lock(home.path):
        authority = Authority(home.path)
        if authority.is_being_replaced:
            raise ConflictError("the keys are being replaced already: see `rotate-keys --finish`")
        authority.replace_witness_key()
        Witness(home.database, authority.witness_key).cosign_again()
        authority.begin_replacement()


def awaited(home: Home, authority: Authority) -> list[str]:
    """The members that have not connected under the new authority yet."""
    newest = authority.certificates[-1].subject.rfc4514_string()
    standings = members.standings(home.database)
    return [one.name for one in standings if one.state == "active" and one.issuer != newest]


def finish(home: Home) -> None:
    with daemon_lock(home.path):
        authority = Authority(home.path)
        if not authority.is_being_replaced:
            raise ConflictError("no keys are being replaced: `kp-coordinator rotate-keys` begins that")
        if late := awaited(home, authority):
            raise ConflictError(
                f"{', '.join(late)} would be shut out: run the daemon until they connect, or revoke them"
            )
        members.expire_invitations(home.database)  # their tokens name the old authority
        authority.finish_replacement()
        authority.certify_server(home.settings.host)
