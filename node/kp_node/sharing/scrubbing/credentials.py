"""Keys, tokens and passwords."""

import re
from functools import cache
from importlib import import_module
from itertools import pairwise

from kp_node.sharing.scrubbing.spans import Rule

_PLUGINS = (
    "aws.AWSKeyDetector",
    "discord.DiscordBotTokenDetector",
    "github_token.GitHubTokenDetector",
    "gitlab_token.GitLabTokenDetector",
    "jwt.JwtTokenDetector",
    "mailchimp.MailchimpDetector",
    "openai.OpenAIDetector",
    "pypi_token.PypiTokenDetector",
    "sendgrid.SendGridDetector",
    "slack.SlackDetector",
    "square_oauth.SquareOAuthDetector",
    "stripe.StripeDetector",
    "twilio.TwilioKeyDetector",
)
# Some of those plugins take quadratic time, so each sees only the start of a long word.
_SEARCHED_LENGTH = 300

_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|pw|pin)|_pass|secret|token|credentials?"
    r"|(?:api|access|secret|private|account|auth|license|signing|encryption)[ _-]?key|(?:set-)?cookie"
    r"|비밀번호|비번|암호|パスワード|密码|passwort|contraseña|mot de passe|senha)"
)
SECRET_NAME = re.compile(rf"(?i)(?:{_NAME}|authorization|cvv|cvc)$")
_STAND_IN = re.compile(
    r"(?i)(?:bearer |basic )?(?:\{\{?[^{}]*\}\}?|\$\{[^{}]*\}+|\$\(.*"
    r"|(?-i:\$[A-Z_][A-Z_0-9]*|\$[a-z_]+|\[[A-Z_]+\])"
    r"|<[^<>]*>|%\w+%|[*x.]+|your[_ -].*|true|false|null|none|)"
)
_CODE = re.compile(
    r"[A-Za-z_.]{3,}[(\[][A-Za-z_.]*[(\])]*|(?:process\.env|os|self|config|settings)\.[\w.]+"
    r"|(?:\$?\{+|<)[A-Za-z_.:-]*\}*|\$[A-Z_]+\W.*"
)


def is_stand_in(value: str) -> bool:
    """Whether this only marks where a value goes, as `{password}` and `$TOKEN` do."""
    return bool(_STAND_IN.fullmatch(value))


def _is_value(value: str) -> bool:
    return not is_stand_in(value) and not _CODE.fullmatch(value)


def _is_no_word(value: str) -> bool:
    """In prose, "password: required" and "the token is 15-minute" give nothing away."""
    word = (
        r"[(*_]*(?:[A-Z]?[a-z]+|[A-Z]+|\d{1,3})(?:[-_/'](?:[a-z]+|[A-Z]+))*[*_):!?]*|[^A-Za-z\d]+|\d{1,3}\W.*"
    )
    return len(value) > 3 and _is_value(value) and not re.fullmatch(word, value)


@cache
def _vendor_shapes() -> list[re.Pattern[str]]:
    """Only the plugins' patterns are used. Their `verify` methods, which call the vendor, are never run."""
    shapes = []
    for plugin in _PLUGINS:
        module, name = plugin.split(".")
        shapes += getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist
    return shapes


def _is_vendor_key(word: str) -> bool:
    return any(shape.search(word[:_SEARCHED_LENGTH]) for shape in _vendor_shapes())


def _is_random(word: str) -> bool:
    """Names and paths keep to one class of character for a word at a time; generated keys do not."""
    classes = [c.isdigit() + 2 * c.isupper() for c in word if c.isalnum()]
    changes = sum(a != b and (a, b) != (2, 0) for a, b in pairwise(classes))
    evenly_cased = 0.35 < classes.count(2) / max(1, len(classes)) < 0.75 and not re.search("[_-]", word)
    return evenly_cased or changes > 0.25 * len(classes)


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


_UUID = re.compile(r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}")
_VALUE = r"""(?P<it>[!#-&(-+\--:<-_a-~][!#-&(-_a-~]*(?<![.,;)]))"""
_URL_PART = r"""(?:\[\w{0,40}\]|\(\w{0,40}\)|[^\s"'<>`)\]])"""
_SIGNING = r"(?:[\w-]{0,30}(?:signature|token|secret|password|credential|api_?key)|sig|key|auth|code|jwt|pwd)"

RULES = [
    Rule(
        "private_key",
        r"(?s)-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----.*?(?:-----END [A-Z0-9 ]{1,50}-----|\Z)",
    ),
    Rule(
        "url_with_secret",
        rf"(?<![\w+])[a-zA-Z][\w+]{{0,30}}://(?:[^\s/:@]{{0,200}}:[^\s/]{{1,200}}@)?{_URL_PART}*(?<![.,;])",
        lambda url: any(
            _is_value(found[found.lastindex or 0])
            for found in re.finditer(
                rf"(?i)://[^/:@]{{0,200}}:(?!\d+/)([^@]{{1,200}})@|[?&#;]{_SIGNING}=([^&]+)"
                r"|(?:hooks\.slack\.com/services|/api/webhooks|webhook\.office\.com)/(.+)",
                url,
            )
        ),
    ),
    Rule("secret", r"[\w-](?:[\w.-]{18,})[\w-]", _is_vendor_key),
    Rule(
        "secret",
        r"\b(?:sk|rk|pk|hf|kp|npm|gsk|xai|whsec|github_pat|shpat|dop_v1)[-_][\w-]{20,}|\bAIza[\w-]{35}",
        _has_digit,
    ),
    Rule("secret", r"[A-Za-z\d]{20,}", lambda word: len(re.findall(r"\d+", word)) > 2),
    Rule("secret", r"(?<![a-fA-F\d])[a-fA-F\d]{32,}", _has_digit),
    Rule("secret", r"[\w+/-]{24,}={0,2}", lambda word: _is_random(word) and not _UUID.search(word)),
    Rule("secret", r"\b(?:[Bb]earer|Basic|Token) +(?P<it>[\w.+/~-]{8,}=*)(?<!\.)", _is_no_word),
    Rule(
        "secret",
        rf"""(?i){_NAME}\\?["']?\s{{0,9}}(?::|=>?|:=|is)\s{{0,9}}\\?(["'`])(?P<it>[^\n]{{1,200}}?)\1""",
        _is_value,
    ),
    Rule("secret", rf"(?i){_NAME}={_VALUE}", _is_value),
    Rule(
        "secret",
        rf"(?im)(?:passw(?:or)?d|passphrase|비밀번호): +{_VALUE}(?<!required)(?<!string)(?<! str)\r?$",
        _is_value,
    ),
    Rule(
        "secret",
        rf"(?i){_NAME}[*_]{{0,2}}(?: {{0,9}}[:=|][*_]{{0,2}}|\s(?:is|was)\s|[은는]) {{0,9}}{_VALUE}",
        _is_no_word,
    ),
    Rule("secret", rf"(?i)(?:password|passcode|\bpin|--token|--api-key|비밀번호) `?{_VALUE}", _is_no_word),
    Rule("secret", rf"""(?:\s-u|--user) ["']?[\w.@-]{{1,64}}:{_VALUE}""", _is_value),
    Rule("secret", rf"\bmysql\w* [^\n]{{0,80}}?-p{_VALUE}", _is_no_word),
    Rule("secret", r"(?i)\bcv[vc]2?[: ]{1,3}(?P<it>\d{3,4})\b"),
]
