from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Refusal(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REFUSAL_UNSPECIFIED: _ClassVar[Refusal]
    REFUSAL_POLICY: _ClassVar[Refusal]
    REFUSAL_VERSION: _ClassVar[Refusal]
    REFUSAL_ENCODER: _ClassVar[Refusal]
    REFUSAL_INVALID: _ClassVar[Refusal]
    REFUSAL_NO_KEY: _ClassVar[Refusal]
    REFUSAL_INTERNAL: _ClassVar[Refusal]
    REFUSAL_HOURS: _ClassVar[Refusal]
    REFUSAL_PEERS: _ClassVar[Refusal]
    REFUSAL_MODEL: _ClassVar[Refusal]
    REFUSAL_LIMIT: _ClassVar[Refusal]
REFUSAL_UNSPECIFIED: Refusal
REFUSAL_POLICY: Refusal
REFUSAL_VERSION: Refusal
REFUSAL_ENCODER: Refusal
REFUSAL_INVALID: Refusal
REFUSAL_NO_KEY: Refusal
REFUSAL_INTERNAL: Refusal
REFUSAL_HOURS: Refusal
REFUSAL_PEERS: Refusal
REFUSAL_MODEL: Refusal
REFUSAL_LIMIT: Refusal

class Plan(_message.Message):
    __slots__ = ("protocol", "cycle_id", "model", "tools", "encoder", "rounds", "kind")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    CYCLE_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    cycle_id: bytes
    model: str
    tools: _containers.RepeatedScalarFieldContainer[str]
    encoder: str
    rounds: int
    kind: str
    def __init__(self, protocol: _Optional[int] = ..., cycle_id: _Optional[bytes] = ..., model: _Optional[str] = ..., tools: _Optional[_Iterable[str]] = ..., encoder: _Optional[str] = ..., rounds: _Optional[int] = ..., kind: _Optional[str] = ...) -> None: ...

class SignedKey(_message.Message):
    __slots__ = ("identity", "key", "signature")
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    identity: bytes
    key: bytes
    signature: bytes
    def __init__(self, identity: _Optional[bytes] = ..., key: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Round(_message.Message):
    __slots__ = ("plan_hash", "number", "weights", "cohort")
    PLAN_HASH_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    COHORT_FIELD_NUMBER: _ClassVar[int]
    plan_hash: bytes
    number: int
    weights: bytes
    cohort: _containers.RepeatedCompositeFieldContainer[SignedKey]
    def __init__(self, plan_hash: _Optional[bytes] = ..., number: _Optional[int] = ..., weights: _Optional[bytes] = ..., cohort: _Optional[_Iterable[_Union[SignedKey, _Mapping]]] = ...) -> None: ...

class MaskedUpdate(_message.Message):
    __slots__ = ("round_hash", "values", "signature")
    ROUND_HASH_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    round_hash: bytes
    values: bytes
    signature: bytes
    def __init__(self, round_hash: _Optional[bytes] = ..., values: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("key", "update", "refusal", "protocol")
    KEY_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    key: SignedKey
    update: MaskedUpdate
    refusal: Refusal
    protocol: int
    def __init__(self, key: _Optional[_Union[SignedKey, _Mapping]] = ..., update: _Optional[_Union[MaskedUpdate, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, str]] = ..., protocol: _Optional[int] = ...) -> None: ...
