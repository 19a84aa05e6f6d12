"""The pool as members see it: pages of changed entries, with nothing about who else gave them."""

import secrets
from contextlib import closing

from kp_coordinator.membership import reputation
from kp_proto.limits import MAX_MIRROR_PAGE_BYTES, MAX_PAGE_ENTRIES
from kp_proto.wire import pool_pb2 as wire
from kp_runtime.database import Database

_EPOCH_BYTES = 16


def page(database: Database, account: int, request: wire.MirrorRequest) -> wire.MirrorPage:
    epoch, cursor = _start(database, request)
    found = wire.MirrorPage(epoch=epoch, cursor=cursor, standing=_standing(database, account))
    size = 0
    changes = """
        SELECT change, id, origin, content,
               (SELECT count(*) FROM pool_votes WHERE subject = pool_entries.subject AND NOT valid),
               EXISTS (SELECT 1 FROM pool_parts WHERE entry = id AND account = ?2),
               (SELECT valid FROM pool_votes WHERE subject = pool_entries.subject AND account = ?2)
        FROM pool_entries WHERE change > ?1 ORDER BY change"""
    with closing(database.execute(changes, [cursor, account])) as rows:
        for change, id_, origin, content, against, own, vote in rows:
            if len(found.entries) == MAX_PAGE_ENTRIES or size >= MAX_MIRROR_PAGE_BYTES:
                found.more = True
                break
            kind = wire.KIND_SKILL if origin == "skill" else wire.KIND_UNIT
            entry = found.entries.add(
                id=id_, kind=kind, content=content, votes_against=against, own=own, own_vote=vote
            )
            size += entry.ByteSize()
            found.cursor = change
    return found


def _start(database: Database, request: wire.MirrorRequest) -> tuple[bytes, int]:
    """An epoch is the pool's own bytes and then random ones.

    So a mirror whose cursor is from the future gets a new epoch, which alone tells it to start again, and
    no member can make the others start again.
    """
    ours: bytes = database.value("SELECT epoch FROM pool")
    latest = database.value("SELECT coalesce(max(change), 0) FROM pool_entries")
    if len(request.epoch) == _EPOCH_BYTES and request.epoch.startswith(ours) and request.cursor <= latest:
        return request.epoch, request.cursor
    return ours + secrets.token_bytes(_EPOCH_BYTES - len(ours)), 0


def _standing(database: Database, account: int) -> wire.Standing:
    points = reputation.points(database, account)
    history = (
        wire.Award(time=award.time, delta=reputation.as_score(award.points), reason=award.reason)
        for award in reputation.history(database, account)
    )
    return wire.Standing(score=reputation.as_score(points), tier=reputation.tier(points), history=history)
