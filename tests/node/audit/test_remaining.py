from kp_node.audit.remaining import remaining
from kp_node.erasure.forgetting import delete
from tests.builders import chat_log, install, kp_trace, store


def test_the_kept_count_follows_arrivals_charges_labels_and_erasure(home):
    def counted():
        return remaining(home.db, "support", home.skills().policy("support"))

    install(home)
    assert counted() == (0, 0)
    store(home, *(chat_log(name, f"refund {name}") for name in "abcd"), skill="support")
    assert counted() == (4, 0)
    home.db.execute("UPDATE privacy_units SET spent = 1 WHERE id = 1")
    assert counted() == (3, 1)
    store(home, kp_trace(level="private", x_conversation_id="b"))
    assert counted() == (2, 1)
    delete(home, conversation_id="c")
    assert counted() == (1, 1)
