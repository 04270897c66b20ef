from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Distance(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DISTANCE_UNSPECIFIED: _ClassVar[Distance]
    COSINE: _ClassVar[Distance]
    EUCLIDEAN: _ClassVar[Distance]
    DOT_PRODUCT: _ClassVar[Distance]

class Empty(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EMPTY_UNSPECIFIED: _ClassVar[Empty]
    STORE: _ClassVar[Empty]
    OMIT: _ClassVar[Empty]
    NULL: _ClassVar[Empty]

class IdFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ID_FORMAT_UNSPECIFIED: _ClassVar[IdFormat]
    ULID: _ClassVar[IdFormat]
    UUID_V4: _ClassVar[IdFormat]
    UUID_V7: _ClassVar[IdFormat]

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_UNSPECIFIED: _ClassVar[Role]
    TENANT: _ClassVar[Role]
    GENERATED_ID: _ClassVar[Role]
    ETAG: _ClassVar[Role]
    VERSION: _ClassVar[Role]
    CREATE_TIME: _ClassVar[Role]
    UPDATE_TIME: _ClassVar[Role]
    EXPIRE_TIME: _ClassVar[Role]
    DELETE_TIME: _ClassVar[Role]
    SHARD: _ClassVar[Role]

class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENCODING_UNSPECIFIED: _ClassVar[Encoding]
    STRING: _ClassVar[Encoding]
    NUMBER: _ClassVar[Encoding]
    SET: _ClassVar[Encoding]
    EPOCH_SECONDS: _ClassVar[Encoding]
    EPOCH_MILLIS: _ClassVar[Encoding]
    JSON: _ClassVar[Encoding]
DISTANCE_UNSPECIFIED: Distance
COSINE: Distance
EUCLIDEAN: Distance
DOT_PRODUCT: Distance
EMPTY_UNSPECIFIED: Empty
STORE: Empty
OMIT: Empty
NULL: Empty
ID_FORMAT_UNSPECIFIED: IdFormat
ULID: IdFormat
UUID_V4: IdFormat
UUID_V7: IdFormat
ROLE_UNSPECIFIED: Role
TENANT: Role
GENERATED_ID: Role
ETAG: Role
VERSION: Role
CREATE_TIME: Role
UPDATE_TIME: Role
EXPIRE_TIME: Role
DELETE_TIME: Role
SHARD: Role
ENCODING_UNSPECIFIED: Encoding
STRING: Encoding
NUMBER: Encoding
SET: Encoding
EPOCH_SECONDS: Encoding
EPOCH_MILLIS: Encoding
JSON: Encoding
TABLE_FIELD_NUMBER: _ClassVar[int]
table: _descriptor.FieldDescriptor
ENTITY_FIELD_NUMBER: _ClassVar[int]
entity: _descriptor.FieldDescriptor
FIELD_FIELD_NUMBER: _ClassVar[int]
field: _descriptor.FieldDescriptor
STORED_AS_FIELD_NUMBER: _ClassVar[int]
stored_as: _descriptor.FieldDescriptor
ACCESS_FIELD_NUMBER: _ClassVar[int]
access: _descriptor.FieldDescriptor
PATTERN_FIELD_NUMBER: _ClassVar[int]
pattern: _descriptor.FieldDescriptor

class Table(_message.Message):
    __slots__ = ("name", "partition_key", "sort_key", "index", "ttl_attribute", "vector_index")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTITION_KEY_FIELD_NUMBER: _ClassVar[int]
    SORT_KEY_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    TTL_ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    VECTOR_INDEX_FIELD_NUMBER: _ClassVar[int]
    name: str
    partition_key: str
    sort_key: str
    index: _containers.RepeatedCompositeFieldContainer[Index]
    ttl_attribute: str
    vector_index: _containers.RepeatedCompositeFieldContainer[VectorIndex]
    def __init__(self, name: _Optional[str] = ..., partition_key: _Optional[str] = ..., sort_key: _Optional[str] = ..., index: _Optional[_Iterable[_Union[Index, _Mapping]]] = ..., ttl_attribute: _Optional[str] = ..., vector_index: _Optional[_Iterable[_Union[VectorIndex, _Mapping]]] = ...) -> None: ...

class Index(_message.Message):
    __slots__ = ("name", "partition_key", "sort_key", "local", "keys_only", "include")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTITION_KEY_FIELD_NUMBER: _ClassVar[int]
    SORT_KEY_FIELD_NUMBER: _ClassVar[int]
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_FIELD_NUMBER: _ClassVar[int]
    name: str
    partition_key: _containers.RepeatedScalarFieldContainer[str]
    sort_key: _containers.RepeatedScalarFieldContainer[str]
    local: bool
    keys_only: bool
    include: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., partition_key: _Optional[_Iterable[str]] = ..., sort_key: _Optional[_Iterable[str]] = ..., local: bool = ..., keys_only: bool = ..., include: _Optional[_Iterable[str]] = ...) -> None: ...

class VectorIndex(_message.Message):
    __slots__ = ("name", "attribute", "dimensions", "distance", "partition_key", "filter", "keys_only", "include")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    PARTITION_KEY_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_FIELD_NUMBER: _ClassVar[int]
    name: str
    attribute: str
    dimensions: int
    distance: Distance
    partition_key: str
    filter: _containers.RepeatedScalarFieldContainer[str]
    keys_only: bool
    include: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., attribute: _Optional[str] = ..., dimensions: _Optional[int] = ..., distance: _Optional[_Union[Distance, str]] = ..., partition_key: _Optional[str] = ..., filter: _Optional[_Iterable[str]] = ..., keys_only: bool = ..., include: _Optional[_Iterable[str]] = ...) -> None: ...

class Entity(_message.Message):
    __slots__ = ("table", "key", "index", "marker", "shared", "unique", "empty")
    class MarkerEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TABLE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    MARKER_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    EMPTY_FIELD_NUMBER: _ClassVar[int]
    table: str
    key: Key
    index: _containers.RepeatedCompositeFieldContainer[Key]
    marker: _containers.ScalarMap[str, str]
    shared: bool
    unique: _containers.RepeatedScalarFieldContainer[str]
    empty: Empty
    def __init__(self, table: _Optional[str] = ..., key: _Optional[_Union[Key, _Mapping]] = ..., index: _Optional[_Iterable[_Union[Key, _Mapping]]] = ..., marker: _Optional[_Mapping[str, str]] = ..., shared: bool = ..., unique: _Optional[_Iterable[str]] = ..., empty: _Optional[_Union[Empty, str]] = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("name", "partition", "sort", "when", "shards", "formerly")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    SORT_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    FORMERLY_FIELD_NUMBER: _ClassVar[int]
    name: str
    partition: _containers.RepeatedScalarFieldContainer[str]
    sort: _containers.RepeatedScalarFieldContainer[str]
    when: str
    shards: Shards
    formerly: FormerKey
    def __init__(self, name: _Optional[str] = ..., partition: _Optional[_Iterable[str]] = ..., sort: _Optional[_Iterable[str]] = ..., when: _Optional[str] = ..., shards: _Optional[_Union[Shards, _Mapping]] = ..., formerly: _Optional[_Union[FormerKey, _Mapping]] = ...) -> None: ...

class FormerKey(_message.Message):
    __slots__ = ("partition", "sort", "shards")
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    SORT_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    partition: _containers.RepeatedScalarFieldContainer[str]
    sort: _containers.RepeatedScalarFieldContainer[str]
    shards: Shards
    def __init__(self, partition: _Optional[_Iterable[str]] = ..., sort: _Optional[_Iterable[str]] = ..., shards: _Optional[_Union[Shards, _Mapping]] = ...) -> None: ...

class Shards(_message.Message):
    __slots__ = ("count", "first", "by")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    count: int
    first: int
    by: str
    def __init__(self, count: _Optional[int] = ..., first: _Optional[int] = ..., by: _Optional[str] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ("attribute", "key_only", "role", "encoding", "time_format", "read_scopes", "write_scopes", "immutable", "large", "anyone_writes", "may_repeat", "empty", "id_format", "formerly")
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    KEY_ONLY_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    TIME_FORMAT_FIELD_NUMBER: _ClassVar[int]
    READ_SCOPES_FIELD_NUMBER: _ClassVar[int]
    WRITE_SCOPES_FIELD_NUMBER: _ClassVar[int]
    IMMUTABLE_FIELD_NUMBER: _ClassVar[int]
    LARGE_FIELD_NUMBER: _ClassVar[int]
    ANYONE_WRITES_FIELD_NUMBER: _ClassVar[int]
    MAY_REPEAT_FIELD_NUMBER: _ClassVar[int]
    EMPTY_FIELD_NUMBER: _ClassVar[int]
    ID_FORMAT_FIELD_NUMBER: _ClassVar[int]
    FORMERLY_FIELD_NUMBER: _ClassVar[int]
    attribute: str
    key_only: bool
    role: Role
    encoding: Encoding
    time_format: str
    read_scopes: _containers.RepeatedScalarFieldContainer[str]
    write_scopes: _containers.RepeatedScalarFieldContainer[str]
    immutable: bool
    large: Large
    anyone_writes: bool
    may_repeat: bool
    empty: Empty
    id_format: IdFormat
    formerly: FormerField
    def __init__(self, attribute: _Optional[str] = ..., key_only: bool = ..., role: _Optional[_Union[Role, str]] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., time_format: _Optional[str] = ..., read_scopes: _Optional[_Iterable[str]] = ..., write_scopes: _Optional[_Iterable[str]] = ..., immutable: bool = ..., large: _Optional[_Union[Large, _Mapping]] = ..., anyone_writes: bool = ..., may_repeat: bool = ..., empty: _Optional[_Union[Empty, str]] = ..., id_format: _Optional[_Union[IdFormat, str]] = ..., formerly: _Optional[_Union[FormerField, _Mapping]] = ...) -> None: ...

class FormerField(_message.Message):
    __slots__ = ("attribute", "encoding", "time_format", "single")
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    TIME_FORMAT_FIELD_NUMBER: _ClassVar[int]
    SINGLE_FIELD_NUMBER: _ClassVar[int]
    attribute: str
    encoding: Encoding
    time_format: str
    single: bool
    def __init__(self, attribute: _Optional[str] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., time_format: _Optional[str] = ..., single: bool = ...) -> None: ...

class Large(_message.Message):
    __slots__ = ("max_size", "compress", "offload_above")
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    COMPRESS_FIELD_NUMBER: _ClassVar[int]
    OFFLOAD_ABOVE_FIELD_NUMBER: _ClassVar[int]
    max_size: str
    compress: bool
    offload_above: str
    def __init__(self, max_size: _Optional[str] = ..., compress: bool = ..., offload_above: _Optional[str] = ...) -> None: ...

class Pattern(_message.Message):
    __slots__ = ("get", "query", "scan", "create", "put", "update", "delete", "transact", "batch_write", "watch", "search", "access", "cache", "max_read_units", "max_write_units", "omit", "ignore")
    GET_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    SCAN_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    PUT_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    TRANSACT_FIELD_NUMBER: _ClassVar[int]
    BATCH_WRITE_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_FIELD_NUMBER: _ClassVar[int]
    MAX_READ_UNITS_FIELD_NUMBER: _ClassVar[int]
    MAX_WRITE_UNITS_FIELD_NUMBER: _ClassVar[int]
    OMIT_FIELD_NUMBER: _ClassVar[int]
    IGNORE_FIELD_NUMBER: _ClassVar[int]
    get: Read
    query: Read
    scan: Read
    create: Write
    put: Write
    update: Write
    delete: Write
    transact: Steps
    batch_write: Steps
    watch: Read
    search: Search
    access: Access
    cache: Cache
    max_read_units: int
    max_write_units: int
    omit: _containers.RepeatedScalarFieldContainer[str]
    ignore: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, get: _Optional[_Union[Read, _Mapping]] = ..., query: _Optional[_Union[Read, _Mapping]] = ..., scan: _Optional[_Union[Read, _Mapping]] = ..., create: _Optional[_Union[Write, _Mapping]] = ..., put: _Optional[_Union[Write, _Mapping]] = ..., update: _Optional[_Union[Write, _Mapping]] = ..., delete: _Optional[_Union[Write, _Mapping]] = ..., transact: _Optional[_Union[Steps, _Mapping]] = ..., batch_write: _Optional[_Union[Steps, _Mapping]] = ..., watch: _Optional[_Union[Read, _Mapping]] = ..., search: _Optional[_Union[Search, _Mapping]] = ..., access: _Optional[_Union[Access, _Mapping]] = ..., cache: _Optional[_Union[Cache, _Mapping]] = ..., max_read_units: _Optional[int] = ..., max_write_units: _Optional[int] = ..., omit: _Optional[_Iterable[str]] = ..., ignore: _Optional[_Iterable[str]] = ...) -> None: ...

class Read(_message.Message):
    __slots__ = ("entity", "index", "where", "filter", "descending", "consistent", "limit", "for_each")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    DESCENDING_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    FOR_EACH_FIELD_NUMBER: _ClassVar[int]
    entity: _containers.RepeatedScalarFieldContainer[str]
    index: str
    where: str
    filter: str
    descending: bool
    consistent: bool
    limit: int
    for_each: str
    def __init__(self, entity: _Optional[_Iterable[str]] = ..., index: _Optional[str] = ..., where: _Optional[str] = ..., filter: _Optional[str] = ..., descending: bool = ..., consistent: bool = ..., limit: _Optional[int] = ..., for_each: _Optional[str] = ...) -> None: ...

class Search(_message.Message):
    __slots__ = ("entity", "index", "where", "filter", "limit")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    entity: str
    index: str
    where: str
    filter: str
    limit: int
    def __init__(self, entity: _Optional[str] = ..., index: _Optional[str] = ..., where: _Optional[str] = ..., filter: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("entity", "where", "apply", "condition", "error", "for_each", "upsert", "mask", "etag", "allow_missing", "keep_times")
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    APPLY_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FOR_EACH_FIELD_NUMBER: _ClassVar[int]
    UPSERT_FIELD_NUMBER: _ClassVar[int]
    FROM_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    ETAG_FIELD_NUMBER: _ClassVar[int]
    ALLOW_MISSING_FIELD_NUMBER: _ClassVar[int]
    KEEP_TIMES_FIELD_NUMBER: _ClassVar[int]
    entity: str
    where: str
    apply: str
    condition: str
    error: str
    for_each: str
    upsert: bool
    mask: str
    etag: str
    allow_missing: bool
    keep_times: bool
    def __init__(self, entity: _Optional[str] = ..., where: _Optional[str] = ..., apply: _Optional[str] = ..., condition: _Optional[str] = ..., error: _Optional[str] = ..., for_each: _Optional[str] = ..., upsert: bool = ..., mask: _Optional[str] = ..., etag: _Optional[str] = ..., allow_missing: bool = ..., keep_times: bool = ..., **kwargs) -> None: ...

class Steps(_message.Message):
    __slots__ = ("step",)
    STEP_FIELD_NUMBER: _ClassVar[int]
    step: _containers.RepeatedCompositeFieldContainer[Step]
    def __init__(self, step: _Optional[_Iterable[_Union[Step, _Mapping]]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("name", "get", "check", "create", "put", "update", "delete")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    PUT_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    name: str
    get: Read
    check: Write
    create: Write
    put: Write
    update: Write
    delete: Write
    def __init__(self, name: _Optional[str] = ..., get: _Optional[_Union[Read, _Mapping]] = ..., check: _Optional[_Union[Write, _Mapping]] = ..., create: _Optional[_Union[Write, _Mapping]] = ..., put: _Optional[_Union[Write, _Mapping]] = ..., update: _Optional[_Union[Write, _Mapping]] = ..., delete: _Optional[_Union[Write, _Mapping]] = ...) -> None: ...

class Access(_message.Message):
    __slots__ = ("scopes", "require", "cross_tenant")
    SCOPES_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_FIELD_NUMBER: _ClassVar[int]
    CROSS_TENANT_FIELD_NUMBER: _ClassVar[int]
    scopes: _containers.RepeatedScalarFieldContainer[str]
    require: str
    cross_tenant: bool
    def __init__(self, scopes: _Optional[_Iterable[str]] = ..., require: _Optional[str] = ..., cross_tenant: bool = ...) -> None: ...

class Cache(_message.Message):
    __slots__ = ("max_age", "stale_if_error")
    MAX_AGE_FIELD_NUMBER: _ClassVar[int]
    STALE_IF_ERROR_FIELD_NUMBER: _ClassVar[int]
    max_age: str
    stale_if_error: str
    def __init__(self, max_age: _Optional[str] = ..., stale_if_error: _Optional[str] = ...) -> None: ...
