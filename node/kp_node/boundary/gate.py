"""The one door (promise 3).

`admit` checks policy again, and commits the budget charge and the ledger entry together. The transports
call `release` with the exact bytes before each write to a socket, so nothing unlisted is ever sent.
"""

from collections.abc import Callable

from google.protobuf.message import Message

from kp_node.boundary import anchor, budget, hosting, ledger, pause
from kp_node.boundary.conditions import verify_open
from kp_node.boundary.messages import KINDS, POLLS, Charged, Document, Facts, Listed
from kp_node.home import Home
from kp_proto.errors import ForbiddenError


class Gate:
    def __init__(self, home: Home, destination: str) -> None:
        self._home = home
        self._destination = destination

    def admit(self, message: Listed, envelope: Callable[[bytes], bytes] = bytes) -> bytes:
        """Check, charge and list a message. Returns the bytes that may now be sent, as often as needed."""
        if type(message) not in KINDS.values():
            raise ForbiddenError(f"{type(message).__name__} is not a message that a node sends")
        home, payload = self._home, message.payload()
        body = envelope(
            payload if isinstance(payload, bytes) else payload.SerializeToString(deterministic=True)
        )
        with home.db.transaction():
            verify_open(home)
            home.apply_policy()
            entry = {"destination": self._destination, "kind": message.kind, **message.check(home)}
            if isinstance(message, Charged):
                entry["charge"] = self._charge(message)
            ledger.append(home.db, entry, body)
        return body

    def release(self, request: Message | Document, body: bytes) -> None:
        """Let a request reach the socket if it is a poll of a fixed shape, or its bytes are in the ledger."""
        home = self._home
        name = request.kind if isinstance(request, Document) else request.DESCRIPTOR.full_name
        if isinstance(request, Message) and name in POLLS:
            kind, allowed = POLLS[name]
            if not {field.name for field, _ in request.ListFields()} <= allowed:
                raise ForbiddenError(f"a {kind} may hold only {', '.join(sorted(allowed))}")
            ledger.count_poll(home.db, kind)
            return
        if isinstance(request, Document) and hosting.is_on_premises(home, request.parcel):
            verify_open(home)  # It does not leave the organisation, so it is not listed
            return
        entry = ledger.entry_of(home.db, body)
        if entry is None or entry["kind"] not in KINDS:
            raise ForbiddenError(f"this {name} is not in the ledger")
        # The request may have waited while its skill was tightened or its approval was voided.
        home.apply_policy()
        KINDS[entry["kind"]].recheck(home, entry, request)
        anchor.advance(home)
        pause.verify(home)

    def _charge(self, message: Charged) -> Facts:
        roster, skill, rho = message.charge()
        try:
            budget.charge(self._home.db, roster, message.channel, skill, rho)
        except budget.RolledBackError as error:
            anchor.stop(self._home, str(error))
        return {"rho": rho, "units": len(roster.units), "commitment": roster.commitment}
