"""The Java client's SASL login (`sasl.jaas.config` and callback handlers), translated for librdkafka.

No message here quotes the JAAS line, since it holds a password.
"""

import re
from functools import partial
from typing import Any

from guardian.errors import ConfigError
from guardian.kafka import oauth_properties
from guardian.kafka.secrets import Rotating

_OPTION = re.compile(r"""\s+([\w.$-]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;"']+))""")
_ENTRY = re.compile(
    rf"\s*(?:\w+\.)*(?P<module>\w+LoginModule)\s+(?:required|requisite|sufficient|optional)"
    rf"(?P<options>(?:{_OPTION.pattern})*)\s*;?\s*",
    re.IGNORECASE,
)
_OPTIONS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
    **{
        f"{prefix}ssl.{name}": f"oauth.ssl.{name}"  # How to trust the token endpoint.
        for prefix in ("", "oauth.")
        for name in (
            "truststore.location",
            "truststore.password",
            "truststore.certificates",
            "endpoint.identification.algorithm",
        )
    },
    # Strimzi's OAuth library
    **{name: name for name in oauth_properties.PROPERTIES if name.startswith("oauth.")},
    "oauth.client.assertion.location": "sasl.oauthbearer.assertion.file",
    "oauth.client.id": "sasl.oauthbearer.client.id",
    "oauth.client.secret": "sasl.oauthbearer.client.secret",
    "oauth.scope": "sasl.oauthbearer.scope",
    "oauth.token.endpoint.uri": "sasl.oauthbearer.token.endpoint.url",
    # Amazon's MSK library
    "awsProfileName": "aws.profile",
    "awsRoleArn": "aws.role.arn",
    "awsRoleSessionName": "aws.role.session.name",
}
# These tune the Java libraries, or say what they log.
_IGNORED_OPTIONS = re.compile(
    r"""serviceName | aws(DebugCreds|StsRegion|MaxRetries|MaxBackOffTimeMs)
    | (oauth\.)?ssl\.(truststore\.type|protocol|enabled\.protocols|secure\.random\.implementation)
    | oauth\.((fallback\.)?username\.(claim|prefix)|(connect|read)\.timeout\.seconds|http\.retr.+)
    | oauth\.(enable\.metrics|config\.id|include\.accept\.header)""",
    re.VERBOSE,
)
_EXTENSION = re.compile(r"(?:extension_|oauth\.sasl\.extension\.)(.+)")
_MODULES = {"PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule", "IAMLoginModule"}
_MSK_HANDLERS = {"IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler"}
_OIDC_HANDLERS = {"OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler"}
# Each with the grant that it asks for. The URL and the assertion's properties say the rest.
_RETRIEVERS = {
    "DefaultJwtRetriever": None,
    "FileJwtRetriever": None,
    "ClientCredentialsJwtRetriever": "client_credentials",
    "JwtBearerJwtRetriever": oauth_properties.JWT_BEARER,
}
_RETRIEVER_PACKAGE = "org.apache.kafka.common.security.oauthbearer."


def translate(settings: dict[str, Any]) -> None:
    """Replace the Java login properties in `settings` with librdkafka's."""
    if entry := settings.pop("sasl.jaas.config", None):
        for name, value in _parse_login(str(entry)).items():
            if isinstance(entry, Rotating):
                value = Rotating.of(partial(_read_option, entry, name), value)
            settings.setdefault(name, value)
    for name in ("sasl.login.callback.handler.class", "sasl.client.callback.handler.class"):
        handler = str(settings.pop(name, "")).rpartition(".")[2]
        if handler in _MSK_HANDLERS:
            settings["sasl.mechanism"] = "AWS_MSK_IAM"
        elif handler and handler not in _OIDC_HANDLERS:
            raise ConfigError(
                f"{name}: the Java class {handler} cannot run here; "
                "set sasl.oauthbearer.token.endpoint.url, or pass an oauth_cb function in code"
            )
    if retriever := str(settings.pop("sasl.oauthbearer.jwt.retriever.class", "")):
        if (name := retriever.removeprefix(_RETRIEVER_PACKAGE)) not in _RETRIEVERS:
            raise ConfigError(
                f"sasl.oauthbearer.jwt.retriever.class: the Java class {retriever} cannot run here; "
                "name one of Kafka's own, or pass an oauth_cb function in code"
            )
        if grant := _RETRIEVERS[name]:
            settings.setdefault("sasl.oauthbearer.grant.type", grant)
    if "sasl.oauthbearer.token.endpoint.url" in settings and "oauth_cb" not in settings:
        settings.setdefault("sasl.oauthbearer.method", "oidc")


def _read_option(entry: Rotating, name: str) -> str:
    return _parse_login(entry.read()).get(name, "")


def _parse_login(text: str) -> dict[str, str]:
    entry = _ENTRY.fullmatch(text)
    if not entry or (entry["module"].startswith(("Plain", "Scram")) and text.strip().endswith("required")):
        raise ConfigError(
            'sasl.jaas.config must read `<LoginModule> required name="value" ...;`, '
            "with a backslash at the end of each continued line"
        )
    if entry["module"] not in _MODULES:
        raise ConfigError(
            f"sasl.jaas.config: {entry['module']} cannot be translated; "
            "set librdkafka's sasl.* properties instead"
        )
    login, extensions = {}, []
    for name, *alternatives in _OPTION.findall(entry["options"]):
        value = re.sub(r"\\(.)", r"\1", "".join(alternatives))
        if name in _OPTIONS:
            login[_OPTIONS[name]] = value
        elif extension := _EXTENSION.fullmatch(name):
            extensions.append(f"{extension[1]}={value}".replace("\\", "\\\\").replace(",", "\\,"))
        elif not _IGNORED_OPTIONS.fullmatch(name):
            raise ConfigError(f"sasl.jaas.config: Guardian has no equivalent of the option {name}")
    if extensions:
        login["sasl.oauthbearer.extensions"] = ",".join(extensions)
    return login
