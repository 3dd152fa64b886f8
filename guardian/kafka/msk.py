"""Amazon MSK's IAM authentication: OAUTHBEARER, with tokens from Amazon's signer."""

import os
import re
from functools import partial

from guardian.errors import ConfigError
from guardian.kafka.settings import Settings

PROPERTIES = ("aws.region", "aws.profile", "aws.role.arn", "aws.role.session.name")
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def with_iam(settings: Settings) -> Settings:
    """Turn `sasl.mechanism=AWS_MSK_IAM` and the `aws.*` properties into what librdkafka takes."""
    rest = {name: value for name, value in settings.items() if name not in PROPERTIES}
    if settings.get("sasl.mechanism") != "AWS_MSK_IAM":
        return rest
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer  # type: ignore[import-untyped]
    except ImportError:
        raise ConfigError(
            "sasl.mechanism=AWS_MSK_IAM needs Guardian's msk extra; "
            "add it with `pip install aws-msk-iam-sasl-signer-python`"
        ) from None

    region = _region(settings)
    if role := settings.get("aws.role.arn"):
        session = settings.get("aws.role.session.name", "guardian")
        sign = partial(signer.generate_auth_token_from_role_arn, region, role, session)
    elif profile := settings.get("aws.profile"):
        sign = partial(signer.generate_auth_token_from_profile, region, profile)
    else:
        sign = partial(signer.generate_auth_token, region)

    def fetch_token(_config: str | None) -> tuple[str, float]:
        try:
            token, expiry_ms = sign()
        except AttributeError:  # The signer raises this when it finds no credentials.
            raise ConfigError("no AWS credentials were found for AWS_MSK_IAM") from None
        return token, expiry_ms / 1000

    return {"security.protocol": "SASL_SSL", **rest, "sasl.mechanism": "OAUTHBEARER", "oauth_cb": fetch_token}


def _region(settings: Settings) -> str:
    in_host = _REGION_IN_HOST.search(str(settings.get("bootstrap.servers")))
    in_environment = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = settings.get("aws.region") or (in_host and in_host[1]) or in_environment
    if not region:
        raise ConfigError("AWS_MSK_IAM: the broker's host name has no region; set aws.region or AWS_REGION")
    return str(region)
