"""A restore over a node's newer files loses no restriction, even when it is interrupted."""

import os
import shutil
from itertools import count

import pytest

from kp_node.admin.backups import back_up, restore
from kp_node.boundary import budget, pause
from kp_node.erasure.forgetting import forget
from kp_node.home import Home
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.store import peers, privacy_units, skills, units
from kp_runtime.replacing import replaced_folders
from tests.builders import chat_log, install, kp_trace, sop, store
from tests.node.audit.records import train
from tests.node.gateway import PRIVATE, dialogue, rows

pytestmark = pytest.mark.slow


@pytest.fixture
def backup(home, tmp_path):
    install(home)
    install(home, "other")
    store(home, kp_trace("1", x_conversation_id="a"), kp_trace("2", skill="other"))
    store(home, sop(), skill="support")
    peers.pin(home.db, "globex", "a" * 64, home.keys.fingerprint)
    back_up(home, tmp_path / "backup.tar")
    return tmp_path / "backup.tar"


def restored(home, backup):
    home.db.close()
    assert restore(backup, home.path).carried_over
    return Home(home.path)


def test_later_labels_and_decisions_stay(home, backup):
    store(home, kp_trace("1", "private", "private", x_conversation_id="a"))
    store(home, sop(level="private"), skill="support")
    peers.unpin(home.db, "globex")
    skills.remove(home.db, home.config.privacy, "other")
    home = restored(home, backup)
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    found = [units.get(home.db, id_, None) for id_ in ("kp:trace:1", "kp:trace:2", "kp:sop:1")]
    assert [entry.privacy_level for entry in found] == ["private"] * 3
    assert found[0].visibility == "private"
    assert (peers.count_pinned(home.db), list(home.skills().installed)) == (0, ["support"])


def test_later_conversations_get_no_budget_under_any_of_their_ids(home, backup):
    first, *later = rows("words", dialogue("words", provider_ids=False))
    call, *calls = rows("calls", dialogue("calls"))
    store(home, first, call, chat_log("erased", "Erased"), chat_log("secret", **PRIVATE), skill="support")
    for conversation in ("b", "c"):
        arrivals.add(home, [unit_of(kp_trace("3", x_conversation_id=conversation))], replace=True)
    train(home)
    forget(home, conversation_id="erased")
    home = restored(home, backup)
    again = [chat_log("renamed", "Erased"), chat_log("secret", "More"), chat_log("c", "More")]
    store(home, *later, *calls, *again, chat_log("new", "New"), skill="support")
    ids = {name: privacy_units.of_conversation(home.db, home.keys, name) for name in ("b", "c", "new")}
    assert list(budget.eligible(home.db, budget.Channel.GRADIENT, "support", 1).units) == [ids["new"]]
    assert ids["b"] == ids["c"]


def test_a_restore_that_is_interrupted_at_any_move_can_be_run_again(home, backup, monkeypatch):
    (home.path / "node.toml").write_text("privacy.epsilon = 1\n")
    pause.set_paused(home, True)
    peers.unpin(home.db, "globex")
    home.db.close()
    rename = os.rename
    for fatal in count():
        moves = count()

        def interrupted(*paths, fatal=fatal, moves=moves):
            if next(moves) == fatal:
                raise KeyboardInterrupt
            rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", interrupted)
            try:
                restore(backup, home.path)
                break
            except KeyboardInterrupt:
                pass
        assert restore(backup, home.path).carried_over, fatal
        home = Home(home.path)
        assert (pause.is_paused(home), home.config.privacy.epsilon) == (True, 1), fatal
        assert peers.count_pinned(home.db) == 0
        assert all((folder / "node.db").exists() for folder in replaced_folders(home.path))
        home.db.close()
        for folder in replaced_folders(home.path):
            shutil.rmtree(folder)
    assert fatal > 10
