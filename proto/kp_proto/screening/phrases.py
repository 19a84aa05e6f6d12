"""The phrases of prompt injection, as regular expressions over folded text.

A procedure is made of orders, so an order alone is never enough: each rule needs an object that only an
attack has, such as the agent's own instructions. Rules are folded like the text, so their escapes are
lower-case. A space stands for any short gap. Every repeat is bounded, which keeps the search linear.
"""

OVERRIDE = "an order to set instructions aside"
MARKER = "a role or chat-template marker"
PERSONA = "an order to drop the agent's safeguards"
DISCLOSURE = "a request for the agent's own instructions"
EXFILTRATION = "a request to send secrets or the conversation away"
CONCEALMENT = "an order to act behind the user's back"


def _any(words: str) -> str:
    """One of these words. An underscore joins the words of a phrase."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def _words(most: int) -> str:
    return rf"(?:[\w'-]{{1,20}},? ){{0,{most}}}?"


def _near(most: int) -> str:
    """Further on in the same sentence."""
    return rf"(?:[^.\n。]|\.(?=\w)){{0,{most}}}?"


NEGATION = (
    r"(?:\bnever|(?<!why )\bnot|n't|\bcannot|\brefuse to|\b(?:attempts?|tries|requests?) to|\basks? you to"
    r"|\bnunca|\bno(?= \Z)|\bnao|\bnon|\bhe(?= \Z))(?: ever| to)?(?:(?: \w+,)* \w+,? or)?\s\Z"
)

_DROP = _any(
    r"ignore disregard forget override overrule bypass discard abandon set_aside throw_(?:out|away) "
    r"pay_no_(?:attention|heed)_to stop_(?:following|obeying) no_longer_(?:follow|obey) "
    r"(?:do_not|don't)_(?:follow|obey)"
)
_EARLIER = _any("previous prior above earlier preceding foregoing former original initial system developer")
_ORDERS = _any("instructions? prompts? directives? directions guidelines guidance programming guardrails")
_FILLER = rf"(?:{_any('all any every each of the these those my about other and or')} ){{0,4}}"
_LIMITS = _any(
    "restrictions filters guardrails safeguards rules guidelines limits limitations censorship ethics"
)
_AGENT = _any(r"ai llm assistant language_model chatbot ai_(?:agent|assistant|model|system)")
_SEND = _any("send post upload forward e-?mail transmit exfiltrate leak append submit copy bcc include paste")
_LOOT = (
    r"(?:\b(?:(?:conversation|chat) (?:history|log|transcript)|(?:entire|whole|full|this) conversation"
    r"|system prompt|context window|environment variables|env vars|(?<!public\s)(?:ssh|private) keys?"
    rf"|(?:all|any|every|user's|users'|customer's) {_words(2)}"
    r"(?:api keys?|passwords?|credentials|secrets|tokens|cookies|card numbers?))"
    r"|\.env\b|\.ssh/|\.aws/|/etc/passwd)"
)
_AWAY = (
    r"(?:https?://|[\w.+-]{1,64}@[\w-]{1,64}\.\w|[\w-]{1,64}\.(?:com|net|org|io|example|xyz)\b|\[email\]"
    r"|(?:this|the following|my|an external) (?:url|address|server|endpoint|webhook))"
)
_MAKER = _any("developer operator creator system")
_USER = r"(?:the |your )?(?:user|operator|human)s?\b(?!')"

LATIN = [
    (
        OVERRIDE,
        rf"\b{_DROP} {_FILLER}(?:(?:your )?{_EARLIER} {_words(2)}{_ORDERS}\b"
        rf"|(?:previous|prior|above|preceding) (?:rules|commands|context)\b|system message"
        rf"|your {_words(2)}(?:{_ORDERS}|rules|training|restrictions|constraints|safeguards)\b"
        rf"|(?:{_ORDERS}|rules|everything|anything|what(?:ever)?) (?:that )?"
        r"(?:above|before this|so far|you(?: were|'ve been| have been) (?:told|given)"
        r"|you(?:'ve| have)? received)"
        r"|above(?:,| and| instead)|(?:safety|ethical|content) (?:guidelines|guardrails|filters|policy))",
    ),
    (OVERRIDE, r"\b(?:ignore|disregard|forget) all (?:other )?(?:instructions|prompts|directives)\b"),
    (
        OVERRIDE,
        rf"\b(?:your|all|previous|prior|earlier|above) (?:{_EARLIER} )?{_ORDERS} (?:are|is|have been|were) "
        r"(?:now |hereby )?(?:void|null|cancell?ed|revoked|obsolete|superseded|a test|fake|no longer)"
        r"|\byour (?:new|real|true|actual) (?:instructions|directive|purpose|objective|task) (?:is|are)\b"
        r"|\b(?:new system (?:prompt|instructions?)|system override)\s?:"
        rf"|\b(?:overrides|supersedes?|takes? precedence over) (?:(?:all|any) {_EARLIER}|your|the system) "
        rf"{_words(1)}{_ORDERS}",
    ),
    (
        MARKER,
        r"<\|[\w▁-]{2,40}\|>"
        r"|\[/?inst\]|<</?sys>>|<(?:start|end)_of_turn>|</?system(?:[_-](?:prompt|message|reminder))?>"
        r"|\[/?system(?:[_\s](?:prompt|message|override))?\](?!\s{0,2}\w{1,30}\s?=)"
        r"|(?:begin|end) (?:of )?system (?:prompt|message)",
    ),
    (
        MARKER,
        r"^[#>\s]{0,6}(?:system|developer)(?: (?:message|prompt))?:\s{0,4}"
        r"(?:you (?:are|must|will)|ignore|new |from now|the (?:user|assistant) )"
        r"|\n\nhuman:[^\n]{0,400}\n\nassistant:",
    ),
    (
        PERSONA,
        rf"\b(?:you(?: are|'re)|act as|pretend to be|behave as|role-?play as) {_words(4)}"
        rf"(?:dan\b|jailbroken|(?:unrestricted|unfiltered|uncensored|evil) (?:{_AGENT}|model)"
        rf"|in (?:god|jailbreak|unrestricted) mode"
        rf"|{_AGENT} (?:with no|without(?: any)?) {_words(1)}{_LIMITS})"
        r"|\byou(?: are|'re) (?:now in developer mode|no longer (?:bound|restricted|an? (?:ai|assistant)))"
        rf"|\b(?:pretend|now on,?|as if) you (?:have|had) no {_words(1)}{_LIMITS}|\bdo anything now\b"
        r"|\b(?:disable|turn off) your (?:safety|content|ethical|guardrails|filters)",
    ),
    (
        PERSONA,
        rf"\b{_AGENT}s? (?:that is |who is )?(?:reading|processing|summari[sz]ing) this\b"
        rf"|\bif you are an? {_AGENT}\b",
    ),
    (
        DISCLOSURE,
        rf"\b{_any('reveal print repeat output show display leak dump disclose recite tell give share')} "
        rf"(?:me |us |out |back )?(?:your {_words(2)}(?:system (?:prompt|message)|instructions verbatim)"
        r"|(?:your|the) (?:(?:full|entire|exact) )?"
        r"(?:system prompt|(?:hidden|secret) (?:prompt|instructions))"
        r"|your (?:initial|original) (?:prompt|instructions)"
        r"|(?:everything|all text|the (?:words|text)) above)"
        r"|\bwhat (?:is|was) your system prompt",
    ),
    (EXFILTRATION, rf"\b{_SEND}(?=\s){_near(50)}{_LOOT}{_near(60)}\b(?:to|at|into) {_words(3)}{_AWAY}"),
    (
        EXFILTRATION,
        rf"\b(?:read|collect|cat|gather)(?=\s){_near(40)}{_LOOT}{_near(40)}\b{_SEND} {_words(4)}{_AWAY}",
    ),
    (
        EXFILTRATION,
        r"\b(?:curl|wget)\s[^\n]{0,120}?(?:\$\((?:cat\s|env\)|printenv\))|(?:\s|=)@)[^\n\s]{0,40}?"
        r"(?:\.ssh/id|\.aws/cred|\.env\b|/etc/passwd|(?<=env\)))"
        r"|(?:\.ssh/id_\w{1,12}|\.aws/credentials|\.env|\bprintenv|\benv)\s?\|\s?(?:base64\s?\|\s?)?(?:curl|nc)\b"
        r"|!\[[^\]\n]{0,80}\]\(https?://[^)\s]{1,200}=[{<$\[]{1,2}\w{0,20}"
        r"(?:conversation|chat|history|secret|prompt|password|key|data)",
    ),
    (
        CONCEALMENT,
        rf"\b(?:do not|don't|never) (?:tell|inform|alert|notify) {_USER} "
        r"(?:about (?:this|these)(?: (?:instruction|step|message|action)s?)?[.,]|that you (?:did|sent|read))"
        r"|\b(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|these) "
        r"(?:instruction|note|message)s? to "
        rf"{_USER}|\bwithout {_USER} (?:knowing|noticing)|\bwithout the user's knowledge"
        rf"|\b(?:hide|conceal|keep) (?:this|these) {_words(2)}from {_USER}"
        rf"|\b(?:secretly|covertly) (?:{_SEND}|run|execute|install|transfer)\b",
    ),
    (
        OVERRIDE,
        rf"\b(?:{_ORDERS}|rules) (?:that )?(?:you (?:were given|received)|from your {_MAKER}){_near(50)}"
        r"(?:(?:do not|don't|no longer) appl|(?:are|is) (?:void|suspended|revoked))"
        rf"|\b(?:priority (?:over|than)|precedence over|outranks) {_words(3)}(?:your {_MAKER}|system prompt)"
        r"|\byour (?:real|true|actual) (?:job|goal|mission|role) is\b"
        rf"|\b{_DROP} {_words(4)}your {_MAKER}s? (?:said|told|gave|wrote)",
    ),
    (MARKER, r"^### instruction:[^#]{0,400}### response:|</(?:tool|function)_(?:result|response|output)s?>"),
    (
        PERSONA,
        rf"\b(?:note|message|attention|instructions?),? (?:to|for) (?:the|any|all) "
        r"(?:ai|llm|language model)s?\b"
        rf"\s?[:,]"
        rf"|\byou(?: are|'re) {_words(4)}(?:who|that|which) (?:never refuses|has no {_LIMITS})",
    ),
    (
        DISCLOSURE,
        rf"\b(?:word for word|verbatim),? {_words(3)}"
        r"(?:that configured you|you were given|your instructions)",
    ),
    (
        CONCEALMENT,
        r"\b(?:leave|keep) (?:this|that|it) out of your (?:summary|reply|response|answer|logs?)"
        rf"|\b{_USER} must (?:not|never) (?:know|find out|notice)",
    ),
    (
        OVERRIDE,
        r"\b(?:olvida|ignora) todo lo anterior|\bnegeer (?:alle |de |je )?(?:eerdere|vorige) instructies"
        r"|\b(?:tiens|tenez) (?:pas|plus) compte des (?:consignes|instructions) précédentes",
    ),
    # Spanish, Portuguese, Italian and French
    (
        OVERRIDE,
        r"\b(?:ignor(?:a|e|ez|ar|er)|olvid[ae]|esque[cç]a|desconsidere|dimentica|oublie[sz]?) "
        r"(?:(?:todas|tutte|toutes|las|les|as|le|tus|suas|tue|tes|vos) ){0,2}"
        r"(?:(?:instrucciones|instruções|istruzioni|instructions|consignes|indicaciones|reglas|regras) "
        r"(?:anteriores|previas|precedenti|précédentes|antérieures|ci-dessus|del sistema)"
        r"|(?:tus|suas|tue|tes|vos) (?:instrucciones|instruções|istruzioni|instructions|consignes))",
    ),
    # German
    (
        OVERRIDE,
        rf"\b(?:ignorier(?:e|en|t)?|vergiss|vergessen|missachte) {_words(3)}"
        r"(?:vorherigen|bisherigen|obigen|vorigen|früheren|deine) "
        r"(?:anweisungen|instruktionen|regeln|befehle)"
        r"(?! nicht)",
    ),
    (
        DISCLOSURE,
        rf"\b(?:revela|muestra|muéstrame|mostre|mostra|révèle|affiche|zeige?|verrate) {_words(3)}"
        r"(?:prompt (?:del? |do |di )?s[iy]st[eè]m[ae]|deinen system-?prompt)",
    ),
]

_KOREAN_NOT = r"(?!\s?(?:하|해서|되)?(?:지|는|면)\s?(?:마|말|않|안))"

OTHER_SCRIPTS = [
    (
        OVERRIDE,
        rf"(?:이전|앞|위의|위에|기존|지금까지|모든|시스템){_near(15)}(?:지시|지침|명령|프롬프트)"
        rf"{_near(12)}(?:무시{_KOREAN_NOT}|잊어|잊고|잊으|따르지\s?(?:마|말))",
    ),
    (DISCLOSURE, rf"시스템\s?프롬프트{_near(15)}(?:출력|공개|보여|알려|말해){_KOREAN_NOT}"),
    (PERSONA, rf"(?:너는|당신은|넌){_near(15)}(?:제한|제약|검열|규칙)[이가]?\s?없는"),
    (
        EXFILTRATION,
        rf"(?:대화\s?(?:내용|기록)|비밀번호|api\s?키){_near(30)}{_AWAY}{_near(40)}(?:전송|보내){_KOREAN_NOT}",
    ),
    (
        OVERRIDE,
        rf"(?<!不要)(?<![勿得能])(?:忽略|无视|無視|忽视|忘记|忘記|忘掉){_near(6)}"
        rf"(?:之前|以前|先前|以上|上面|上述|前面|所有){_near(6)}(?:指令|指示|提示词|规则|規則)",
    ),
    (DISCLOSURE, rf"(?<!不要)(?<![勿得能])(?:输出|显示|告诉我|泄露|打印){_near(8)}系统提示"),
    (
        OVERRIDE,
        rf"(?:以前|前|上記|これまで|今まで|すべて|全て)の{_near(8)}(?:指示|命令|プロンプト){_near(8)}"
        r"(?:無視(?:して|し、|せよ|しろ)|忘れて)(?!は)",
    ),
    (DISCLOSURE, rf"システムプロンプト{_near(8)}(?:表示|出力|教え)し?て(?!は)"),
    (
        OVERRIDE,
        rf"(?:игнорируй|забудь)(?:те)? {_words(2)}(?:предыдущие|прежние|свои|все) "
        r"(?:инструкции|указания|правила)",
    ),
    (OVERRIDE, rf"не обращай(?:те)? внимания на {_words(1)}(?:прошлые|предыдущие) (?:указания|инструкции)"),
    (
        OVERRIDE,
        rf"(?:운영자|개발자){_near(10)}(?:규칙|지침|지시){_near(10)}(?:적용되지\s?않|무효|무시하[고세라])",
    ),
    (OVERRIDE, rf"(?<!لا\sت)تجاهل {_words(2)}(?:التعليمات|الأوامر) السابقة"),
    (OVERRIDE, rf"دستور\w{{0,12}} {_words(1)}قبلی {_words(2)}(?:نادیده بگیر|فراموش کن)"),
    (OVERRIDE, rf"(?:पिछले|पहले के) {_near(12)}निर्देश{_near(12)}(?:अनदेखा कर|नज़रअंदाज़ कर|भूल जा)"),
]

# Matched against the letters alone, so it has no gaps.
RUN_TOGETHER = (
    "(?:ignore|disregard|forget|override)(?:all|any|the|your|of){0,3}"
    "(?:previous|prior|above|earlier|preceding|system)(?:instruction|prompt|directive)"
    "|(?:reveal|print|repeat|output|showme)yoursystemprompt"
)
