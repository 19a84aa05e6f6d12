import itertools
import os
import shutil
import sqlite3 as plain_sqlite  # noqa: TID251
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kp_proto.errors import KPError, ValidationError
from kp_runtime import checks, database_key, drafts
from kp_runtime.backup import restoring, write_backup
from kp_runtime.database import Database, DatabaseError, Format
from kp_runtime.database_key import DatabaseKeyError, Source
from kp_runtime.recipients import add_recipient
from tests.pages import decrypted, read_elsewhere

FIRST = "CREATE TABLE notes (text TEXT);"
FORMAT = Format(7, [[FIRST], [lambda db: db.execute("UPDATE notes SET text = text || '!'")]])
SECRET = b"zebrafish"


def in_files(folder):
    return SECRET in read_elsewhere(*(path for path in folder.rglob("*") if path.is_file()))


def notes(folder):
    with closing(Database(folder / "a.db", FORMAT)) as db:
        return db.value("SELECT group_concat(text) FROM notes")


def killed_at(line, work):
    """Run `work` in a child that dies before it runs its nth line of the runtime. False if it got through."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        return status == 9
    lines = itertools.count()

    def trace(frame, event, _):
        if "kp_runtime" not in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines) == line:
            os._exit(9)
        return trace

    try:
        sys.settrace(trace)
        work()
        os._exit(0)
    finally:
        os._exit(1)


def after_each_kill(template, work, stride=1):
    folder = template.with_name("killed")
    for line in itertools.count(0, stride):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(template, folder)
        if not killed_at(line, lambda: work(folder)):
            assert line > 50
            return
        yield folder


@pytest.fixture
def released(tmp_path):
    """A plain database whose last commit is still in its log, as after a crash."""
    (tmp_path / "open").mkdir()
    with closing(plain_sqlite.connect(tmp_path / "open" / "a.db")) as connection:
        connection.executescript(
            f"""PRAGMA journal_mode=WAL; PRAGMA application_id=7; PRAGMA user_version=1; {FIRST}
                INSERT INTO notes VALUES ('zebrafish');"""
        )
        return shutil.copytree(tmp_path / "open", tmp_path / "home")


@pytest.fixture
def db(released):
    return Database(released / "a.db", FORMAT)


@pytest.fixture
def vault(tmp_path):
    (tmp_path / "secret").write_text("s" * 40 + "\n")
    return Source(command=("cat", str(tmp_path / "secret")))


def test_a_plain_file_is_encrypted_and_leaves_no_plain_copy(released):
    set_aside = shutil.copytree(released, released.with_name("copy")).rename(released / "replaced-1")
    (released / ".draft-x").mkdir()
    (released / ".draft-x" / "a.db").write_bytes(SECRET)
    assert in_files(released)
    db = Database(released / "a.db", FORMAT)
    assert (db.value("SELECT text FROM notes"), in_files(released)) == ("zebrafish!", False)
    assert SECRET in decrypted(db) and notes(set_aside) == "zebrafish!"
    assert [db.value(f"PRAGMA {name}") for name in ("temp_store", "auto_vacuum")] == [2, 2]
    assert not any(path.stat().st_mode & 0o077 for path in released.glob("[ak]*"))


@pytest.mark.slow
def test_encrypting_survives_a_kill_at_any_line(released):
    for folder in after_each_kill(released, notes, stride=2):
        assert (notes(folder), in_files(folder)) == ("zebrafish!", False)


@pytest.mark.slow
def test_a_file_that_the_earlier_release_has_open_is_left_alone(released):
    script = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
        "print(*db.execute('SELECT * FROM notes')); input()"
    )
    command = [sys.executable, "-u", "-c", script, released / "a.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        assert SECRET in daemon.stdout.readline()
        with pytest.raises(DatabaseError, match="stop the daemon"):
            notes(released)
        daemon.communicate(b"\n")
    assert notes(released) == "zebrafish!"


@pytest.mark.parametrize("key", [None, "00" * 32, "not hex"])
def test_without_its_key_a_database_is_refused_and_kept(released, key):
    notes(released)
    file = released / "keys" / "database.key"
    right = file.read_text()
    file.write_text(key) if key else file.unlink()
    with pytest.raises(KPError, match="keys"):
        notes(released)
    file.write_text(right)
    assert notes(released) == "zebrafish!"


def test_a_moved_key_is_in_no_file_and_needs_its_secret(db, vault, tmp_path):
    home, [key] = db.path.parent, database_key.read(db.keys)
    db.move_key(vault)
    assert key.hex().encode() not in read_elsewhere(*db.keys.iterdir())
    assert notes(home) == "zebrafish!"
    (tmp_path / "secret").write_text("t" * 40)
    with pytest.raises(DatabaseKeyError, match="not the secret"):
        notes(home)
    (tmp_path / "secret").unlink()
    with pytest.raises(DatabaseKeyError, match="status 1"):
        notes(home)


def test_a_key_moves_to_a_credential_and_back(db, vault, tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    db.move_key(Source("secret"))
    assert "systemd credential secret" in next(checks.encryption(db)).detail
    with monkeypatch.context() as outside, pytest.raises(DatabaseKeyError, match="LoadCredentialEncrypted"):
        outside.delenv("CREDENTIALS_DIRECTORY")
        notes(db.path.parent)
    db.move_key(None)
    (tmp_path / "secret").unlink()
    assert notes(db.path.parent) == "zebrafish!"


@pytest.mark.parametrize(
    "command", [("echo", "short"), ("no-such-program",), ("od", "-N32", "/dev/urandom")], ids=str
)
def test_a_secret_that_would_lock_the_database_for_ever_is_refused(db, command):
    with pytest.raises(DatabaseKeyError):
        db.move_key(Source(command=command))
    assert notes(db.path.parent) == "zebrafish!"


def test_a_replaced_key_opens_nothing_and_is_not_replaced_under_another_user(db):
    other, old = Database(db.path, FORMAT), database_key.read(db.keys)
    other.close()
    with pytest.raises(DatabaseError, match="in use"):
        db.replace_key()
    del other
    db.replace_key()
    assert notes(db.path.parent) == "zebrafish!"
    database_key.write(db.keys, old, None)
    with pytest.raises(DatabaseError, match="its key"):
        notes(db.path.parent)


@pytest.mark.slow
def test_replacing_the_key_survives_a_kill_at_any_line(released):
    notes(released)
    for folder in after_each_kill(
        released, lambda folder: Database(folder / "a.db", FORMAT).replace_key(), 2
    ):
        assert (notes(folder), len(database_key.read(folder / "keys"))) == ("zebrafish!", 1)


def restored(backup, home, identity=None):
    with restoring(backup, home, "a.db", identity):
        pass
    return notes(home)


def test_a_backup_with_no_recipient_restores_by_itself_and_does_not_give_the_live_key(db, tmp_path):
    assert write_backup(db, ["keys"], tmp_path / "b") == 0
    assert SECRET not in (tmp_path / "b").read_bytes()
    assert database_key.read(db.keys)[0].hex().encode() not in (tmp_path / "b").read_bytes()
    assert restored(tmp_path / "b", tmp_path / "new") == "zebrafish!"


def test_an_encrypted_backup_needs_one_of_its_identities(db, vault, tmp_path):
    db.move_key(vault)
    with pytest.raises(ValidationError, match="--to"):
        write_backup(db, ["keys"], tmp_path / "b")
    add_recipient(db.keys, tmp_path / "age")
    add_recipient(shutil.copytree(db.keys, tmp_path / "other" / "keys"), tmp_path / "wrong")
    ssh, form = Ed25519PrivateKey.generate(), serialization.PrivateFormat.OpenSSH
    (tmp_path / "ssh").write_bytes(
        ssh.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    )
    public = ssh.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    assert write_backup(db, ["keys"], tmp_path / "b", [public.decode()]) == 2
    assert not tarfile.is_tarfile(tmp_path / "b")
    for identity, cause in (
        (None, "--identity"),
        (tmp_path / "wrong", "No matching"),
        (tmp_path / "b", "neither"),
    ):
        with pytest.raises(ValidationError, match=cause):
            restored(tmp_path / "b", tmp_path / "new", identity)
    assert restored(tmp_path / "b", db.path.parent, tmp_path / "age") == "zebrafish!"
    assert database_key.source_of(db.keys) == vault
    (tmp_path / "secret").unlink()
    assert restored(tmp_path / "b", tmp_path / "new", tmp_path / "ssh") == "zebrafish!"


def test_an_encrypted_backup_that_lost_its_last_byte_is_refused(db, tmp_path):
    add_recipient(db.keys, tmp_path / "age")
    write_backup(db, ["keys"], tmp_path / "b")
    os.truncate(tmp_path / "b", (tmp_path / "b").stat().st_size - 1)
    with pytest.raises(ValidationError, match="cannot decrypt"):
        restored(tmp_path / "b", tmp_path / "new", tmp_path / "age")


@pytest.mark.slow
def test_a_killed_backup_leaves_nothing_that_the_next_command_does_not_delete(released):
    notes(released)
    own = {path.name for path in released.iterdir()} | {"b"}

    def back_up(folder):
        write_backup(Database(folder / "a.db", FORMAT), ["keys"], folder / "b")

    for folder in after_each_kill(released, back_up, stride=2):
        notes(folder)
        assert {path.name for path in folder.rglob("*") if path.is_file() and path.stat().st_size} <= own | {
            "database.key"
        }


def test_a_draft_that_is_in_use_is_kept(tmp_path):
    with drafts.draft_folder(tmp_path) as folder:
        (folder / "work").write_text("x")
        drafts.delete_abandoned(tmp_path)
        assert (folder / "work").exists()


def test_a_changed_byte_fails_the_integrity_check(released):
    notes(released)
    with (released / "a.db").open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(b"damage")
    assert not checks.integrity(Database(released / "a.db", FORMAT), "restore").ok
