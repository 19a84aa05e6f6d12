from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Invitation(_message.Message):
    __slots__ = ("name", "host", "rpc_port", "fleet_port", "authority", "certificate", "private_key", "witness", "encoder")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    RPC_PORT_FIELD_NUMBER: _ClassVar[int]
    FLEET_PORT_FIELD_NUMBER: _ClassVar[int]
    AUTHORITY_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_KEY_FIELD_NUMBER: _ClassVar[int]
    WITNESS_FIELD_NUMBER: _ClassVar[int]
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    name: str
    host: str
    rpc_port: int
    fleet_port: int
    authority: bytes
    certificate: bytes
    private_key: bytes
    witness: bytes
    encoder: str
    def __init__(self, name: _Optional[str] = ..., host: _Optional[str] = ..., rpc_port: _Optional[int] = ..., fleet_port: _Optional[int] = ..., authority: _Optional[bytes] = ..., certificate: _Optional[bytes] = ..., private_key: _Optional[bytes] = ..., witness: _Optional[bytes] = ..., encoder: _Optional[str] = ...) -> None: ...

class EnrolRequest(_message.Message):
    __slots__ = ("protocol", "identity", "certificate_request", "flower_key", "signature", "succession")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    FLOWER_KEY_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    SUCCESSION_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    identity: bytes
    certificate_request: bytes
    flower_key: bytes
    signature: bytes
    succession: Succession
    def __init__(self, protocol: _Optional[int] = ..., identity: _Optional[bytes] = ..., certificate_request: _Optional[bytes] = ..., flower_key: _Optional[bytes] = ..., signature: _Optional[bytes] = ..., succession: _Optional[_Union[Succession, _Mapping]] = ...) -> None: ...

class Succession(_message.Message):
    __slots__ = ("previous", "previous_signature", "successor_signature")
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    SUCCESSOR_SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    previous: bytes
    previous_signature: bytes
    successor_signature: bytes
    def __init__(self, previous: _Optional[bytes] = ..., previous_signature: _Optional[bytes] = ..., successor_signature: _Optional[bytes] = ...) -> None: ...

class EnrolResponse(_message.Message):
    __slots__ = ("certificate",)
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    certificate: bytes
    def __init__(self, certificate: _Optional[bytes] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LeaveRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LeaveResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SyncRequest(_message.Message):
    __slots__ = ("revision", "version")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    revision: int
    version: str
    def __init__(self, revision: _Optional[int] = ..., version: _Optional[str] = ...) -> None: ...

class SyncResponse(_message.Message):
    __slots__ = ("revision", "peers", "models", "protocol", "time", "next_cycle", "last_skipped", "encoder", "definitions", "host", "authorities", "witness")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    PEERS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    NEXT_CYCLE_FIELD_NUMBER: _ClassVar[int]
    LAST_SKIPPED_FIELD_NUMBER: _ClassVar[int]
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    AUTHORITIES_FIELD_NUMBER: _ClassVar[int]
    WITNESS_FIELD_NUMBER: _ClassVar[int]
    revision: int
    peers: _containers.RepeatedCompositeFieldContainer[Peer]
    models: _containers.RepeatedCompositeFieldContainer[ModelVersion]
    protocol: int
    time: float
    next_cycle: str
    last_skipped: str
    encoder: str
    definitions: _containers.RepeatedCompositeFieldContainer[DefinitionDigest]
    host: str
    authorities: _containers.RepeatedScalarFieldContainer[bytes]
    witness: bytes
    def __init__(self, revision: _Optional[int] = ..., peers: _Optional[_Iterable[_Union[Peer, _Mapping]]] = ..., models: _Optional[_Iterable[_Union[ModelVersion, _Mapping]]] = ..., protocol: _Optional[int] = ..., time: _Optional[float] = ..., next_cycle: _Optional[str] = ..., last_skipped: _Optional[str] = ..., encoder: _Optional[str] = ..., definitions: _Optional[_Iterable[_Union[DefinitionDigest, _Mapping]]] = ..., host: _Optional[str] = ..., authorities: _Optional[_Iterable[bytes]] = ..., witness: _Optional[bytes] = ...) -> None: ...

class Peer(_message.Message):
    __slots__ = ("name", "identity", "successions")
    NAME_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    SUCCESSIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    identity: bytes
    successions: _containers.RepeatedCompositeFieldContainer[Succession]
    def __init__(self, name: _Optional[str] = ..., identity: _Optional[bytes] = ..., successions: _Optional[_Iterable[_Union[Succession, _Mapping]]] = ...) -> None: ...

class ModelVersion(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class FetchModelRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DefinitionDigest(_message.Message):
    __slots__ = ("name", "digest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: bytes
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[bytes] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("skill_md", "tools")
    SKILL_MD_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    skill_md: str
    tools: str
    def __init__(self, skill_md: _Optional[str] = ..., tools: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "version", "tools", "encoder", "weights")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    tools: _containers.RepeatedScalarFieldContainer[str]
    encoder: str
    weights: bytes
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., tools: _Optional[_Iterable[str]] = ..., encoder: _Optional[str] = ..., weights: _Optional[bytes] = ...) -> None: ...
