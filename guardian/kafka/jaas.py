"""The Java client's SASL login (`sasl.jaas.config` and callback handlers), translated for librdkafka.

No message here quotes the JAAS line, since it holds a password.
"""

import re
from functools import partial
from typing import Any

from guardian.errors import ConfigError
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
    # Strimzi's OAuth library
    "oauth.client.id": "sasl.oauthbearer.client.id",
    "oauth.client.secret": "sasl.oauthbearer.client.secret",
    "oauth.scope": "sasl.oauthbearer.scope",
    "oauth.token.endpoint.uri": "sasl.oauthbearer.token.endpoint.url",
    # Amazon's MSK library
    "awsProfileName": "aws.profile",
    "awsRoleArn": "aws.role.arn",
    "awsRoleSessionName": "aws.role.session.name",
}
_IGNORED_OPTIONS = {"serviceName", "awsDebugCreds", "awsStsRegion", "awsMaxRetries", "awsMaxBackOffTimeMs"}
_MODULES = {"PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule", "IAMLoginModule"}
_MSK_HANDLERS = {"IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler"}
_OIDC_HANDLERS = {"OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler"}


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
        elif name.startswith("extension_"):
            extensions.append(f"{name.removeprefix('extension_')}={value}")
        elif name not in _IGNORED_OPTIONS:
            raise ConfigError(f"sasl.jaas.config: librdkafka has no equivalent of the option {name}")
    if extensions:
        login["sasl.oauthbearer.extensions"] = ",".join(extensions)
    return login
