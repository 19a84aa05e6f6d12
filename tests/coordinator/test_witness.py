"""The coordinator's record of what it received stays bounded, and no member can cut it short."""

import time

from kp_coordinator.base.authority import Authority
from kp_coordinator.membership.witness import Witness
from kp_proto.limits import RECEIPT_DAYS


def test_only_old_messages_whose_receipts_were_collected_are_dropped(deployment):
    home, now, day = deployment.init().home, time.time_ns() // 1000, 86_400 * 10**6
    witness = Witness(home.database, Authority(home.path).witness_key)
    oldest, old, recent = now - 3 * RECEIPT_DAYS * day, now - (RECEIPT_DAYS + 1) * day, now - day
    for number, member in (
        (oldest - 1, b"other"),
        *((number, b"own") for number in (oldest, old, recent, now)),
    ):
        home.database.execute("INSERT INTO received VALUES (?, ?, randomblob(32), '')", [number, member])

    def kept_after(collected):
        witness.testify(b"own", collected)
        return [number for (number,) in home.database.execute("SELECT number FROM received ORDER BY 1")]

    for claimed in (0, oldest, now + 9 * RECEIPT_DAYS * day, 2**63 - 1, 2**64 - 1):
        assert len(kept_after(claimed)) == 5
    assert kept_after(old) == [oldest - 1, old, recent, now]
    assert kept_after(now) == [oldest - 1, recent, now]
