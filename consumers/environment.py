"""Reads an application's settings from environment variables."""

import os
import re
from difflib import get_close_matches
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from guardian import ConfigError

Commas = BeforeValidator(lambda text: text.replace(",", " ").split())
Names = Annotated[list[str], Commas]

# Kubernetes sets these in every pod, for a Service with a name such as "sink".
_SERVICE_LINK = re.compile(r"(^|_)(service_host|port)(_|$)")


class Environment(BaseModel):
    """The field `batch_size` comes from the variable `<prefix>BATCH_SIZE`. An empty variable counts as unset."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    prefix: ClassVar[str]

    @classmethod
    def read(cls) -> Self:
        given = {
            name.removeprefix(cls.prefix).lower(): value.strip()
            for name, value in os.environ.items()
            if name.startswith(cls.prefix) and value.strip()
        }
        try:
            return cls.model_validate({name: given[name] for name in given if not _SERVICE_LINK.search(name)})
        except ValidationError as error:
            # A misspelt name also shows as a missing one. The value is never quoted: it may be a secret.
            detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        name = str(detail["loc"][0])
        variable = cls.prefix + name.upper()
        if detail["type"] == "missing":
            raise ConfigError(f"set {variable}")
        if detail["type"] == "extra_forbidden":
            closest = get_close_matches(name, cls.model_fields, n=1)
            hint = f"; did you mean {cls.prefix}{closest[0].upper()}?" if closest else ""
            raise ConfigError(f"there is no setting {variable}{hint}")
        raise ConfigError(f"{variable}: {detail['msg'].removeprefix('Value error, ')}")
