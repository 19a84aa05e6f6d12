"""What each role may do. A page that is added later is the operators' alone until it is listed here."""

from kp_node.store.users import Role

_AUDITORS = {
    ("GET", ""),
    ("GET", "/ledger"),
    ("GET", "/ledger/entry"),
    ("GET", "/ledger/bytes"),
    ("GET", "/ledger/conversation"),
    ("GET", "/ledger/csv"),
    ("GET", "/ledger/report"),
    ("GET", "/ledger/verification"),
    ("GET", "/journal"),
    ("GET", "/budget"),
    ("GET", "/accuracy"),
}


def may(role: Role, method: str, path: str) -> bool:
    return role == "operator" or (method, path) in _AUDITORS
