"""Installing definitions, and what the operator is told before a cycle."""

import json

import pytest

from kp_node.admin.encoder_change import change_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import Home
from kp_node.search import Query, search
from kp_node.skills.mapping import tools_of
from kp_node.skills.readiness import encoder_problem, readiness_of
from kp_node.skills.skill_files import install_files
from kp_proto.encoders import ENGLISH, MULTILINGUAL
from kp_proto.errors import ConflictError
from kp_proto.limits import MAX_TOOLS
from kp_runtime.files import daemon_lock
from tests.builders import chat_log, install, skill_text, store

KOREAN = "주문한 노트북이 아직 안 왔어요. 취소하고 환불해 주세요."
FOREIGN = [
    KOREAN,
    "注文をキャンセルして返金してください",
    "Отмените мой заказ и верните деньги",
    "Ich möchte meine Bestellung stornieren und mein Geld zurückbekommen",
    "ช่วยยกเลิกคำสั่งซื้อและคืนเงินให้หน่อย",
]


def add(home, folder):
    return install_files(home.db, home.config.privacy, [folder])[1]


def test_a_broken_tools_json_neither_stops_a_tightening_nor_loses_the_definitions(home, tmp_path):
    (tmp_path / "SKILL.md").write_text(skill_text())
    (tmp_path / "tools.json").write_text('[{"name": "주문_조회"}]', encoding="utf-8-sig")
    assert add(home, tmp_path) == []
    (tmp_path / "SKILL.md").write_text(skill_text(level="private"))
    (tmp_path / "tools.json").write_text("[{")
    [error] = add(home, tmp_path)
    assert "tools.json: line 1" in error and home.skills().policy("support").privacy_level == "private"
    (tmp_path / "tools.json").unlink()
    assert add(home, tmp_path) == [] and tools_of(home.db, "support").own_names == ("주문_조회",)


def test_a_skill_has_as_many_tools_as_a_model_and_no_more(home, tmp_path):
    names = [f"t{number}" for number in range(MAX_TOOLS + 1)]
    (tmp_path / "SKILL.md").write_text(skill_text(tools=names))
    assert "at most 1,000 tools" in add(home, tmp_path)[0]
    (tmp_path / "SKILL.md").write_text(skill_text())
    (tmp_path / "tools.json").write_text(json.dumps(names[:-1]))
    assert add(home, tmp_path) == [] and len(tools_of(home.db, "support").own) == MAX_TOOLS


def test_undeclared_tools_are_reported(home):
    install(home)
    store(home, chat_log("1"), skill="support")
    assert readiness_of(home, "support").warnings == []
    store(home, chat_log("2", tools=["lookup", "magic", "magic"]), skill="support")
    readiness = readiness_of(home, "support")
    assert readiness.undeclared == {"magic": 2} and "2 of 5 recent calls" in readiness.warnings[0]


def test_damaged_encoder_files_do_not_stop_the_report(home):
    install(home)
    store(home, chat_log("1", KOREAN, tools=["magic"]), skill="support")
    (home.path / "encoder/tokenizer.json").unlink()
    assert readiness_of(Home(home.path), "support").undeclared == {"magic": 1}


def test_english_is_not_foreign(home):
    english = [
        "yes",
        "ok, do it",
        "Cancel #W4082615 for yusuf_rossi_9620@example.com, and refund my card",
        "",
    ]
    assert [text for text in english + FOREIGN if home.encoder.is_foreign(text)] == FOREIGN


@pytest.mark.slow
def test_a_korean_member_is_warned_until_it_changes_to_the_multilingual_encoder(home):
    install(home)
    store(home, chat_log("1", KOREAN), chat_log("2", "내일 서울 날씨가 어떤지 알려 주세요"), skill="support")
    assert "2 of its 2 newest traces" in readiness_of(home, "support").foreign_text
    assert "`kp-node encoder multilingual`" in encoder_problem(home, MULTILINGUAL.id)

    with daemon_lock(home.path), pytest.raises(ConflictError):
        change_encoder(home, locate_encoder("multilingual"))
    assert home.encoder.id == ENGLISH.id
    assert change_encoder(home, locate_encoder("multilingual")) == MULTILINGUAL.id

    changed = Home(home.path)
    assert readiness_of(changed, "support").warnings == []
    assert not any(changed.encoder.is_foreign(text) for text in FOREIGN)
    best = search(changed, None, Query("내일 서울 날씨", "meaning")).entries[0]
    assert "날씨" in json.loads(best.json)["task"]["objective"]
