"""Asks whether a transactional id could be used, without starting a transaction."""

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Connection
from guardian.kafka.admin.errors import RequestError, error_in

_END_TXN = Api("end_txn", 26, 0, 3)
_FIND_COORDINATOR = Api("find_coordinator", 10, 1, 3)


def transaction_error(admin: Admin, transactional_id: str) -> RequestError | None:
    """Why not: a missing Write right, or no coordinator. The id must be one that no producer has."""

    def ask(connection: Connection) -> None:
        # A broker checks the right before it finds that there is nothing to abort.
        abort = {
            "transactional_id": transactional_id,
            "producer_id": -1,
            "producer_epoch": -1,
            "committed": False,
        }
        error = error_in(connection.request(_END_TXN, abort))
        if not error or error.code is not ErrorCode.transactional_id_authorization_failed:
            error = error_in(connection.request(_FIND_COORDINATOR, {"key": transactional_id, "key_type": 1}))
        if error:
            raise error

    try:
        admin.request_any_broker(ask)
    except RequestError as error:
        return error
    return None
