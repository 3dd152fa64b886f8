"""The error that names the field at which a record could not be decoded."""

from collections.abc import Sequence

_MAX_LENGTH = 300  # A record chooses its own keys, so a path or a reason can be as long as the record.


class FieldError(ValueError):
    """If `reason` is itself a FieldError, its path continues this one."""

    def __init__(self, path: Sequence[str | int], reason: object) -> None:
        super().__init__(path, reason)
        self.path: list[str | int] = [*path, *reason.path] if isinstance(reason, FieldError) else [*path]
        self.reason: str = reason.reason if isinstance(reason, FieldError) else str(reason)[:_MAX_LENGTH]

    def __str__(self) -> str:
        path = ".".join(map(str, self.path))[:_MAX_LENGTH]
        return f"field {path}: {self.reason}" if path else self.reason
