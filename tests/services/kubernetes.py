"""A real Kubernetes API server. It has no nodes or controllers: objects are checked and stored, and no pod runs."""

import contextlib
import json
import platform
import secrets
import shutil
import ssl
import sys

import httpx

from tests.services import certificates, processes, programs
from tests.services.ports import free_port, listening


def obtainable():
    """Whether the server is installed, or can be fetched for this machine."""
    installed = shutil.which("etcd") and shutil.which("kube-apiserver")
    return bool(installed) or (sys.platform, platform.machine()) == ("linux", "x86_64")


@contextlib.contextmanager
def start():
    """Yield an HTTP client for the server, and the path of a kubeconfig that lists only this server."""
    etcd_port, peer_port, port = free_port(), free_port(), free_port()
    url, token = f"https://127.0.0.1:{port}", secrets.token_hex()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(processes.scratch())
        certificates.write(folder)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        etcd = {
            "data-dir": folder / "etcd",
            "listen-client-urls": f"http://127.0.0.1:{etcd_port}",
            "advertise-client-urls": f"http://127.0.0.1:{etcd_port}",
            "listen-peer-urls": f"http://127.0.0.1:{peer_port}",
            "initial-advertise-peer-urls": f"http://127.0.0.1:{peer_port}",
            "initial-cluster": f"default=http://127.0.0.1:{peer_port}",
        }
        api = {
            "etcd-servers": f"http://127.0.0.1:{etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "tls-cert-file": folder / "broker.crt",
            "tls-private-key-file": folder / "broker.key",
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "endpoint-reconciler-type": "none",
            "service-account-key-file": folder / "client.crt",
            "service-account-signing-key-file": folder / "client.key",
            "service-account-issuer": url,
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        for program, options, server_port in ("etcd", etcd, etcd_port), ("kube-apiserver", api, port):
            flags = [f"--{name}={value}" for name, value in options.items()]
            server = stack.enter_context(processes.spawn([programs.find(program), *flags]))
            server.wait_until(lambda server_port=server_port: listening(server_port))

        tls = ssl.create_default_context(cafile=folder / "ca.pem")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the throwaway authority has no key identifiers
        headers = {"Authorization": f"Bearer {token}"}
        client = httpx.Client(base_url=url, verify=tls, headers=headers, timeout=120, trust_env=False)
        stack.enter_context(client)
        server.wait_until(lambda: client.get("/readyz").is_success)

        cluster = {"server": url, "certificate-authority": str(folder / "ca.pem")}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = folder / "kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(kubeconfig))
        yield client, path
