from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    KIND_UNSPECIFIED: _ClassVar[Kind]
    KIND_UNIT: _ClassVar[Kind]
    KIND_SKILL: _ClassVar[Kind]
KIND_UNSPECIFIED: Kind
KIND_UNIT: Kind
KIND_SKILL: Kind

class Accepted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PatternRelease(_message.Message):
    __slots__ = ("id", "skill", "domain", "patterns", "reward_eligible")
    ID_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    PATTERNS_FIELD_NUMBER: _ClassVar[int]
    REWARD_ELIGIBLE_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    skill: str
    domain: str
    patterns: _containers.RepeatedCompositeFieldContainer[Pattern]
    reward_eligible: bool
    def __init__(self, id: _Optional[bytes] = ..., skill: _Optional[str] = ..., domain: _Optional[str] = ..., patterns: _Optional[_Iterable[_Union[Pattern, _Mapping]]] = ..., reward_eligible: _Optional[bool] = ...) -> None: ...

class Pattern(_message.Message):
    __slots__ = ("stages", "uses", "success_rate", "average_ms")
    STAGES_FIELD_NUMBER: _ClassVar[int]
    USES_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_RATE_FIELD_NUMBER: _ClassVar[int]
    AVERAGE_MS_FIELD_NUMBER: _ClassVar[int]
    stages: _containers.RepeatedCompositeFieldContainer[Stage]
    uses: int
    success_rate: float
    average_ms: float
    def __init__(self, stages: _Optional[_Iterable[_Union[Stage, _Mapping]]] = ..., uses: _Optional[int] = ..., success_rate: _Optional[float] = ..., average_ms: _Optional[float] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("tools", "recovery")
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    RECOVERY_FIELD_NUMBER: _ClassVar[int]
    tools: _containers.RepeatedScalarFieldContainer[str]
    recovery: bool
    def __init__(self, tools: _Optional[_Iterable[str]] = ..., recovery: _Optional[bool] = ...) -> None: ...

class Contribution(_message.Message):
    __slots__ = ("id", "kind", "content", "reward_eligible")
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    REWARD_ELIGIBLE_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    kind: Kind
    content: str
    reward_eligible: bool
    def __init__(self, id: _Optional[bytes] = ..., kind: _Optional[_Union[Kind, str]] = ..., content: _Optional[str] = ..., reward_eligible: _Optional[bool] = ...) -> None: ...

class Withdrawal(_message.Message):
    __slots__ = ("entry_id",)
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    entry_id: str
    def __init__(self, entry_id: _Optional[str] = ...) -> None: ...

class Ballot(_message.Message):
    __slots__ = ("entry_id", "valid")
    ENTRY_ID_FIELD_NUMBER: _ClassVar[int]
    VALID_FIELD_NUMBER: _ClassVar[int]
    entry_id: str
    valid: bool
    def __init__(self, entry_id: _Optional[str] = ..., valid: _Optional[bool] = ...) -> None: ...

class MirrorRequest(_message.Message):
    __slots__ = ("epoch", "cursor")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    epoch: bytes
    cursor: int
    def __init__(self, epoch: _Optional[bytes] = ..., cursor: _Optional[int] = ...) -> None: ...

class MirrorPage(_message.Message):
    __slots__ = ("epoch", "cursor", "more", "entries", "standing")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    epoch: bytes
    cursor: int
    more: bool
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    standing: Standing
    def __init__(self, epoch: _Optional[bytes] = ..., cursor: _Optional[int] = ..., more: _Optional[bool] = ..., entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., standing: _Optional[_Union[Standing, _Mapping]] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("id", "kind", "content", "votes_against", "own", "own_vote")
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    VOTES_AGAINST_FIELD_NUMBER: _ClassVar[int]
    OWN_FIELD_NUMBER: _ClassVar[int]
    OWN_VOTE_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: Kind
    content: str
    votes_against: int
    own: bool
    own_vote: bool
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[_Union[Kind, str]] = ..., content: _Optional[str] = ..., votes_against: _Optional[int] = ..., own: _Optional[bool] = ..., own_vote: _Optional[bool] = ...) -> None: ...

class Standing(_message.Message):
    __slots__ = ("score", "tier", "history")
    SCORE_FIELD_NUMBER: _ClassVar[int]
    TIER_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    score: float
    tier: str
    history: _containers.RepeatedCompositeFieldContainer[Award]
    def __init__(self, score: _Optional[float] = ..., tier: _Optional[str] = ..., history: _Optional[_Iterable[_Union[Award, _Mapping]]] = ...) -> None: ...

class Award(_message.Message):
    __slots__ = ("time", "delta", "reason")
    TIME_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    time: str
    delta: float
    reason: str
    def __init__(self, time: _Optional[str] = ..., delta: _Optional[float] = ..., reason: _Optional[str] = ...) -> None: ...
