"""The table of what errors say about a failure. `classify` reads it.

A class is named by its top-level package and its own name, so no library is imported, and a row also covers
subclasses. When in doubt, write "unknown": a wrong "record" can dead-letter healthy records, and a wrong
"downstream" holds a bad record for ever.
"""

from typing import Literal

Fault = Literal["downstream", "record", "unknown"]


def _table(*, downstream: str = "", record: str = "", unknown: str = "") -> dict[str, Fault]:
    rows: dict[Fault, str] = {"downstream": downstream, "record": record, "unknown": unknown}
    return {key: fault for fault, keys in rows.items() for key in keys.split()}


# Codes. One that is not listed is "unknown", unless its table says otherwise.

# Any other 4xx is "record".
HTTP_STATUS = _table(downstream="429 502 503 504", unknown="401 403 407 408")

# RESOURCE_EXHAUSTED is left out: it stands for a spent quota and for a message that is too large.
GRPC_CODE = _table(downstream="UNAVAILABLE", record="INVALID_ARGUMENT NOT_FOUND ALREADY_EXISTS OUT_OF_RANGE")

# By prefix: connection, rollback, resources, shutdown, read-only; data, constraint, program limit.
SQLSTATE = _table(downstream="08 40 53 57P 25006", record="22 23 54")

MYSQL_ERROR = _table(
    downstream="""
        1021 1037 1038 1041 1114
        1040 1203 1226
        1047 1053 1927 4031
        1205 1213
        1290 1792 1836
        2002 2003 2005 2006 2013 2026 2055
    """,  # By line: full; too many connections; shutting down; lock conflict; read-only; no connection.
    record="""
        1048 1062 1216 1217 1451 1452 1586 3819 4025
        1264 1265 1292 1365 1366 1367 1411 1690 3140
        1118 1153 1406
    """,  # By line: constraint; bad value; too large.
)

MONGODB_ERROR = _table(
    # Host unreachable or not found, write concern, shutdown, write conflict, and changes of primary.
    downstream="6 7 64 91 112 189 9001 10107 11600 11602 13435 13436",
    # Bad value, type mismatch, validation, too large, duplicate key.
    record="2 14 121 10334 11000",
)

# AWS answers 400 to throttling and to expired credentials, so an unlisted code is never "record".
AWS_ERROR = _table(
    downstream="""
        Throttling ThrottlingException ThrottledException RequestThrottled RequestThrottledException
        TooManyRequestsException ProvisionedThroughputExceededException RequestLimitExceeded SlowDown
        BandwidthLimitExceeded EC2ThrottledException PriorRequestNotComplete TransactionConflictException
        ServiceUnavailable ServiceUnavailableException
    """,
    record="""
        ValidationException ValidationError SerializationException ConditionalCheckFailedException
        InvalidParameter InvalidParameterValue InvalidParameterException InvalidParameterValueException
        InvalidArgument InvalidMessageContents NoSuchKey KeyTooLongError EntityTooLarge
        RequestEntityTooLarge RequestEntityTooLargeException
    """,
)

KAFKA_ERROR = _table(
    downstream="""
        _TRANSPORT _RESOLVE _SSL _ALL_BROKERS_DOWN _QUEUE_FULL _MSG_TIMED_OUT _TIMED_OUT_QUEUE
        _UNKNOWN_TOPIC UNKNOWN_TOPIC_OR_PART UNKNOWN_TOPIC_ID
        LEADER_NOT_AVAILABLE NOT_LEADER_FOR_PARTITION BROKER_NOT_AVAILABLE NETWORK_EXCEPTION
        NOT_ENOUGH_REPLICAS NOT_ENOUGH_REPLICAS_AFTER_APPEND KAFKA_STORAGE_ERROR THROTTLING_QUOTA_EXCEEDED
        COORDINATOR_NOT_AVAILABLE COORDINATOR_LOAD_IN_PROGRESS NOT_COORDINATOR
    """,
    record="MSG_SIZE_TOO_LARGE RECORD_LIST_TOO_LARGE INVALID_RECORD INVALID_TIMESTAMP",
)

# With any other errno the class decides. ETIMEDOUT is the kernel giving up on a peer, not a call's timeout.
ERRNO = _table(
    downstream="""
        ECONNREFUSED ECONNRESET ECONNABORTED EPIPE ENOTCONN ETIMEDOUT EADDRNOTAVAIL
        ENETDOWN ENETUNREACH ENETRESET EHOSTDOWN EHOSTUNREACH ENOSPC EDQUOT EROFS
    """
)

# Forks that keep the original's class names.
PACKAGE_ALIASES = {"httpx2": "httpx", "httpcore2": "httpcore", "valkey": "redis"}

# Classes, for errors with no code. The nearest in the MRO decides.
CLASSES = _table(
    downstream="""
        builtins.ConnectionError socket.gaierror socket.herror ssl.SSLError
        asyncio.IncompleteReadError http.IncompleteRead smtplib.SMTPServerDisconnected
        guardian.PoolTimeout guardian.RetryAfter guardian.Throttled
        aiohttp.ClientConnectionError aiohttp.ConnectionTimeoutError
        httpx.NetworkError httpx.ConnectTimeout httpx.PoolTimeout
        httpcore.NetworkError httpcore.ConnectTimeout httpcore.PoolTimeout
        requests.ConnectionError
        urllib3.ConnectTimeoutError urllib3.EmptyPoolError urllib3.SSLError urllib3.IncompleteRead
        psycopg.OperationalError psycopg2.OperationalError psycopg2.PoolError
        asyncpg.TargetServerAttributeNotMatched
        sqlalchemy.TimeoutError sqlalchemy.DisconnectionError
        redis.ConnectionError redis.ReadOnlyError redis.OutOfMemoryError redis.ClusterDownError
        redis.TryAgainError
        botocore.ConnectionError botocore.ConnectionClosedError
        pymongo.ConnectionFailure
        elastic_transport.ConnectionError
        openai.APIConnectionError
    """,
    record="""
        builtins.ValueError builtins.TypeError builtins.LookupError builtins.AttributeError
        builtins.ArithmeticError builtins.AssertionError builtins.RecursionError
        struct.error zlib.error gzip.BadGzipFile _lzma.LZMAError _csv.Error _pickle.UnpicklingError
        xml.ParseError xml.ExpatError xml.SAXParseException lxml.XMLSyntaxError yaml.YAMLError
        guardian.NeverRetry
        jsonschema.ValidationError marshmallow.ValidationError msgspec.DecodeError msgpack.UnpackException
        google.DecodeError google.EncodeError google.ParseError
        fastavro.ValidationError fastavro.SchemaResolutionError confluent_kafka.SerializationError
        django.ValidationError django.ObjectDoesNotExist sqlalchemy.NoResultFound
        psycopg.DataError psycopg2.DataError asyncpg.DataError sqlite3.DataError sqlite3.IntegrityError
        redis.DataError botocore.ParamValidationError bson.InvalidDocument
    """,
    # These override a base class, or cast doubt on a "record" error that is raised because of them.
    unknown="""
        builtins.TimeoutError builtins.SystemExit io.UnsupportedOperation
        ssl.SSLWantReadError ssl.SSLWantWriteError
        guardian.ConfigError guardian.Inconclusive
        aiohttp.ServerTimeoutError aiohttp.HttpProcessingError aiohttp.InvalidURL
        httpx.TimeoutException requests.RequestException urllib3.HTTPError
        psycopg_pool.PoolClosed asyncpg.InterfaceError
        redis.TimeoutError redis.AuthenticationError redis.AuthorizationError
        pymongo.NetworkTimeout openai.APITimeoutError
    """,
)

# Where one class covers several kinds of failure, the start of the message tells them apart.
# These patterns outrank CLASSES. The first that matches decides.
_REDIS_PIPELINE = r"(Command # \d+ .* of pipeline caused error: )?"
MESSAGES: dict[str, dict[str, Fault]] = {
    "builtins.OSError": {r"Multiple exceptions: .*Connect call failed": "downstream"},  # asyncio's
    "builtins.BufferError": {"Local: Queue full": "downstream"},  # librdkafka's
    "urllib.URLError": {"<urlopen error .*timed out>": "downstream"},  # Read timeouts are not wrapped.
    "urllib3.ResponseError": {"too many (429|502|503|504) error responses": "downstream"},
    "urllib3.ProtocolError": {"Response ended prematurely": "downstream"},
    "httpx.RemoteProtocolError": {"Server disconnected|peer closed|<ConnectionTerminated": "downstream"},
    "aiohttp.ClientPayloadError": {"Response payload is not completed": "downstream"},
    "requests.ConnectionError": {r"HTTPS?ConnectionPool\S* \S* Read timed out": "unknown"},
    "psycopg.OperationalError": {"sending .* failed: number of parameters": "record"},
    "psycopg2.InterfaceError": {"connection already closed": "downstream"},
    "asyncpg.InterfaceError": {"(cannot call .*: the underlying )?connection is closed": "downstream"},
    "sqlite3.OperationalError": {"database (is locked|or disk is full)": "downstream"},
    "redis.TimeoutError": {"Timeout connecting": "downstream"},
    "redis.ResponseError": {
        _REDIS_PIPELINE + "(MISCONF|BUSY|NOREPLICAS) ": "downstream",
        _REDIS_PIPELINE + "(WRONGTYPE |(hash )?value is not an? )": "record",
    },
}

# Where a library raises a bare standard error, the module or function that it came through tells more.
# These outrank CLASSES too.
RAISED_IN = {
    "builtins.TimeoutError": _table(
        downstream="socket.create_connection asyncpg.connection.connect asyncpg.pool.Pool._acquire"
    ),
    # Elsewhere it may be a peer that hung up.
    "builtins.EOFError": _table(record="fastavro gzip"),
    # The body of a response, such as a proxy's error page, says nothing about the record.
    "json.JSONDecodeError": _table(unknown="httpx httpx2 aiohttp urllib3"),
}
