"""Personal data that has a shape: addresses, phone, card and account numbers, and national ids."""

import ipaddress
import re
from collections.abc import Callable

import phonenumbers
from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.ca import sin
from stdnum.ch import ssn as ahv
from stdnum.cn import ric
from stdnum.es import dni, nie
from stdnum.fr import nir
from stdnum.in_ import aadhaar
from stdnum.it import codicefiscale
from stdnum.kr import rrn
from stdnum.se import personnummer

from kp_node.sharing.scrubbing.spans import Rule

_REGIONS = ("KR", "JP", "GB", "DE", "FR", "IN", "AU", "CN", "NL", "IT", "CH")
# Neither end may be inside a longer number, a decimal or a word.
_START = r"(?<![A-Za-z\d])(?<!\d[.,])"
_END = r"(?![A-Za-z\d]|[.,]\d)"
_DATE = re.compile(r"(?:\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./ ]\d\d?[-./ ](?:19|20)\d\d)(?!\d|[-.]\d)")
_MAILBOX = r"[\w.%+'\u00c0-\u024f\u0400-\u04ff-]"
_HOST = r"(?:[A-Za-z\d\u00c0-\u024f\u0400-\u04ff\uac00-\ud7a3-]{1,63}\.){1,8}"
_NO_ONES_HOME = {"user", "username", "you", "me", "name", "shared", "public", "default", "runner", "ubuntu"}


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _is_card(number: str) -> bool:
    return bool(luhn.is_valid(_digits(number)))


def _is_iban(number: str) -> bool:
    return bool(iban.is_valid(number, check_country=False))


def _is_international(number: str) -> bool:
    """Whether it opens with a phone number, since another number may follow with only a space between."""
    return not _DATE.match(number[1:]) and any(
        phonenumbers.is_possible_number_string(number[: group.end()], "ZZ")
        for group in re.finditer(r"\d+", number)
        if len(_digits(number[: group.end()])) >= 8
    )


def _is_national(number: str) -> bool:
    digits = _digits(number)
    if not 9 <= len(digits) <= 12 or _DATE.match(number) or re.fullmatch(r"0\.\d+|\d{5}-\d{4}", number):
        return False
    return not digits.startswith("00") and any(
        phonenumbers.is_valid_number(phonenumbers.parse(digits, region)) for region in _REGIONS
    )


def _is_labelled_phone(number: str) -> bool:
    return 7 <= len(_digits(number)) <= 15 and not _DATE.match(number)


def _is_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or text.startswith("255."))


def _number(kind: str, shape: str, check: Callable[[str], object] = bool) -> Rule:
    """The look-ahead lets matches overlap, so a number beside this one cannot hide it."""
    return Rule(kind, rf"(?=[\dA-Z(]){_START}(?=(?P<it>{shape}){_END})", check)


RULES = [
    Rule(
        "email",
        rf"(?<!{_MAILBOX})'?(?P<it>(?:{_MAILBOX}++|(?<![\uac00-\ud7a3])[\uac00-\ud7a3]++)"
        rf"(?:@|%40|&#64;| ?[\[(]at[\])] ?){_HOST}[A-Za-z]{{2,24}})",
        lambda address: not re.fullmatch(r"git@git(?:hub|lab)\.com|.*@\dx\.(?:png|jpg|webp)", address),
    ),
    Rule("card", r"(?<!\d)(?<!\d\.)[2-6]\d{12,18}(?!\d)", _is_card),
    _number("card", r"[2-6]\d{3}[ .-]{1,3}\d{4}[ .-]{1,3}\d{4}[ .-]{1,3}\d{4}", _is_card),
    _number("card", r"[2-6]\d{3}(?:[ -]\d{4}){3}[ -]\d{3}", _is_card),
    _number("card", r"3\d{3}[ -]\d{6}[ -]\d{4,5}", _is_card),
    Rule("iban", r"\b[A-Za-z]{2}\d\d[A-Za-z\d]{11,30}\b", _is_iban),
    *(
        Rule(
            "iban",
            rf"\b[A-Za-z]{{2}}\d\d(?:[ -][A-Za-z\d]{{4}}){{{groups}}}[ -][A-Za-z\d]{{1,4}}\b",
            _is_iban,
        )
        for groups in range(2, 8)
    ),
    # A US SSN has no check digit, and nor has a Korean number issued since October 2020.
    _number("national_id", r"(?<!\d-)(?!000|666)\d{3}(?:-\d\d-| \d\d )\d{4}(?!-\d)"),
    _number("national_id", r"\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]) ?- ?[1-8][\d*]{6}"),
    _number("national_id", r"\d{13}", rrn.is_valid),
    _number("national_id", r"\d{3}\.\d{3}\.\d{3}-\d\d", cpf.is_valid),
    _number("national_id", r"\d{3}-\d{3}-\d{3}", sin.is_valid),
    _number("national_id", r"756\.\d{4}\.\d{4}\.\d\d", ahv.is_valid),
    _number("national_id", r"\d{17}[\dX]", ric.is_valid),
    _number("national_id", r"\d{8}-?[A-Z]", dni.is_valid),
    _number("national_id", r"[XYZ]-?\d{7}-?[A-Z]", nie.is_valid),
    _number("national_id", r"[12] ?\d\d ?\d\d ?\d[\dAB] ?\d{3} ?\d{3} ?\d\d", nir.is_valid),
    _number("national_id", r"(?<!\d )\d{4} \d{4} \d{4}(?! \d)", aadhaar.is_valid),
    _number("national_id", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", codicefiscale.is_valid),
    _number("national_id", r"(?:\d\d)?\d{6}-\d{4}", personnummer.is_valid),
    _number("national_id", r"[A-CEGHJ-PR-TW-Z]{2} \d\d \d\d \d\d [A-D]|[A-CEGHJ-PR-TW-Z]{2}\d{6}[A-D]"),
    Rule(
        "national_id",
        r"(?i)(?:(?<![a-z])(?:ssn|sin|rrn|bsn|cpf|pesel|nhs|aadhaar|passport|social.security|(?:tax|national).id)"
        r"|주민(?:등록)?번호|여권번호)(?:[ _](?:number|no\.?))?(?: is|[은는])?[\s:#=\"']{1,4}"
        r"(?P<it>[a-z]{0,2}\d[\d -]{5,16}\d)",
        lambda number: not _DATE.match(number),
    ),
    Rule(
        "account",
        r"(?i)(?:(?:account|routing)[ _](?:number|no\.?)|계좌(?:번호)?)(?: is|[은는])?[\s:#=\"']{1,4}"
        r"(?P<it>\d[\d-]{5,20}\d)",
    ),
    Rule("phone", r"(?<![\w+])\+\d(?:[ .-]?\(?\d\)?){7,14}(?!\d)", _is_international),
    Rule("phone", r"(?<![\w.-])00[1-9]\d{0,2}(?:[ -]\d{1,8}){2,5}", lambda n: _is_international(f"+{n[2:]}")),
    _number("phone", r"(?<!\d-)(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])\d{3}[ .-]\d{4}(?!-\d)"),
    _number("phone", r"[2-9]\d\d [2-9]\d\d \d{4}|1[3-9]\d[ -]\d{4}[ -]\d{4}"),
    _number("phone", r"(?<!\d-)(?:\(0\d{1,4}\) ?|0\d{1,4}[ ./)-])\d{3,4}[ .-]?\d{3,4}(?!-\d)", _is_national),
    _number("phone", r"0[1-9](?:[ .]\d\d){4}|0[1789]\d{8,9}", _is_national),
    Rule(
        "phone",
        r"(?i)(?:phone|(?<![a-z])(?:tel|mobile|cell|fax|call|dial|whatsapp)|전화(?:번호)?|연락처|휴대폰|고객센터|電話|电话)"
        r"(?:[ _](?:number|no|us|me|at|on|is)){0,2}[은는]?[\s.:#=\"']{0,4}"
        r"(?P<it>\(?\d(?:[ .)-]{0,2}\d){6,14})",
        _is_labelled_phone,
    ),
    # Four single digits are far more often a version or a section than an address.
    Rule(
        "ip_address",
        r"(?i)(?<![a-z\d.])(?<!version )(?<!version: )(?<!section )(?<!step )(?<!==)"
        r"(?!(?:\d\.){3}\d(?!\d))\d{1,3}(?:\.\d{1,3}){3}(?!\d|\.\d)",
        _is_address,
    ),
    Rule(
        "ip_address",
        r"(?i)(?:\b(?:ip|host|server|address):? |//|@)(?P<it>(?:\d\.){3}\d)(?!\d|\.\d)",
        _is_address,
    ),
    Rule(
        "ip_address",
        r"(?i)(?<![\w:])(?:[\da-f]{4}:)(?:[\da-f]{0,4}:){1,6}[\da-f]{0,4}(?!\w)",
        _is_address,
    ),
    Rule(
        "user_name",
        r"(?:(?<![\w.}-])(?:/mnt/c|/c|/var|/usr)?/(?:home|Users)/|(?i:[a-z]:[\\/]{1,2}users[\\/]{1,2}))"
        r"""(?P<it>[A-Z][a-z]+ [A-Z][a-z]+(?=[\\/])|[^\s\\/"'`<>{}$%*\[\](),;:]+(?<!\.))""",
        lambda name: name.lower() not in _NO_ONES_HOME,
    ),
]
