"""A broker with a listener for each way to connect, which denies whatever no ACL allows.

Clients of its plaintext listener are superusers, so the methods of `Cluster` are never denied.
"""

import contextlib

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.services import certificates, kafka, processes
from tests.services.cluster import Cluster, unique
from tests.services.ports import free_port
from tests.services.waiting import until

PASSWORD = "pa55-w0rd-of-the-tests"

_PROTOCOLS = {
    "TLS": "SSL",
    "MTLS": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
    "MISADVERTISED": "PLAINTEXT",
}
_MODULES = "org.apache.kafka.common.security"
_LOGINS = {
    "plain": f'{_MODULES}.plain.PlainLoginModule required user_admin="{PASSWORD}";',
    "scram-sha-256": f"{_MODULES}.scram.ScramLoginModule required;",
    "scram-sha-512": f"{_MODULES}.scram.ScramLoginModule required;",
    # Kafka's own validator for unsigned tokens. It checks the expiry as the one for signed tokens does.
    "oauthbearer": f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker";',
}


@contextlib.contextmanager
def start():
    ports = {name: free_port() for name in [*_PROTOCOLS, "UNREACHABLE"]}
    listeners = {name: (protocol, ports[name], ports[name]) for name, protocol in _PROTOCOLS.items()}
    listeners["MISADVERTISED"] = ("PLAINTEXT", ports["MISADVERTISED"], ports["UNREACHABLE"])
    with processes.scratch() as folder:
        certificates.write(folder)
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin;User:CN=client",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(_LOGINS).upper(),
            "connections.max.reauth.ms": 3_600_000,  # any value makes a session end with its token
        }
        for listener in ["sasl", "sasltls"]:
            for mechanism, login in _LOGINS.items():
                properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = login
        with kafka.start(properties=properties, listeners=listeners) as cluster:
            secured = SecuredCluster(cluster.bootstrap, ports, folder)
            secured.add_user("admin", ScramMechanism.SCRAM_SHA_256)
            secured.add_user("admin", ScramMechanism.SCRAM_SHA_512)
            yield secured


class SecuredCluster(Cluster):
    def __init__(self, bootstrap, ports, files):
        super().__init__(bootstrap)
        self.ports = ports
        self.files = files

    def __reduce__(self):
        return SecuredCluster, (self.bootstrap, self.ports, self.files)

    def address(self, listener):
        """TLS, MTLS, SASL or SASLTLS. MISADVERTISED advertises UNREACHABLE, where nothing listens."""
        return f"127.0.0.1:{self.ports[listener]}"

    def login(self, user="admin", mechanism="SCRAM-SHA-256"):
        return {
            "bootstrap.servers": self.address("SASL"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": PASSWORD,
        }

    def add_user(self, name, mechanism=ScramMechanism.SCRAM_SHA_256, password=PASSWORD):
        credential = UserScramCredentialUpsertion(
            name, ScramCredentialInfo(mechanism, 4096), password.encode()
        )
        self.admin.alter_user_scram_credentials([credential])[name].result()
        until(lambda: not self.admin.describe_user_scram_credentials([name])[name].exception())

    def user(self, acls):
        """The settings of a new user who has these rights and no others."""
        name = unique("user")
        self.add_user(name)
        self.allow(name, acls)
        return self.login(name)

    def allow(self, user, acls):
        """Each ACL is (operation, resource type, name). A name that ends in `*` is a prefix."""
        bindings = {_binding(user, *acl) for acl in acls}
        if bindings:
            for created in self.admin.create_acls(list(bindings)).values():
                created.result()
        granted = AclBindingFilter("ANY", None, "ANY", f"User:{user}", None, "ANY", "ANY")
        until(lambda: bindings <= set(self.admin.describe_acls(granted).result()))


def _binding(user, operation, resource, name):
    pattern = "PREFIXED" if name.endswith("*") and name != "*" else "LITERAL"
    operation = operation.upper().replace("CONFIGS", "_CONFIGS")
    resource = resource.upper().replace("CLUSTER", "BROKER")
    return AclBinding(
        resource, name.removesuffix("*") or "*", pattern, f"User:{user}", "*", operation, "ALLOW"
    )
