"""Finds the programs that tests run: installed ones first, else conda-forge's, kept in a cache outside git.

TEST_CACHE moves the cache. TEST_PROGRAMS=fetched ignores what is installed.
"""

import asyncio
import concurrent.futures
import fcntl
import functools
import os
import platform
import re
import shutil
import ssl
import sys
import warnings
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.services import processes

_PACKAGES = {
    "java": ("openjdk=17", "maven"),
    "keytool": ("openjdk=17", "maven"),
    "mvn": ("openjdk=17", "maven"),
    "initdb": ("postgresql",),
    "redis-server": ("redis-server",),
    "prometheus": ("prometheus",),
    "nginx": ("nginx",),
    "helm": ("kubernetes-helm",),
    "etcd": ("etcd",),
    "kube-apiserver": ("kubernetes-server",),
}


def cache():
    if "TEST_CACHE" in os.environ:
        return Path(os.environ["TEST_CACHE"]).absolute()
    if os.geteuid() == 0:  # PostgreSQL will not run as root, and no other user can enter root's home
        return Path("/var/cache/guardian-tests")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "guardian-tests"


def cached(name, fill):
    """The cache's folder `name`, which `fill(folder)` fills once, however many processes ask."""
    folder = cache() / name
    cache().mkdir(parents=True, exist_ok=True)
    with (cache() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            print(f"Fetching {name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / ".complete").touch()
    return folder


@functools.cache
def find(name):
    """The path of a program."""
    if os.environ.get("TEST_PROGRAMS") != "fetched" and (path := _installed(name)):
        return path
    if name == "promtool":  # conda-forge's Prometheus comes without it
        if not shutil.which("apt-get"):
            raise FileNotFoundError("promtool is not on PATH; install Prometheus, which includes it")
        return str(cached("promtool", _unpack_debian_prometheus) / "usr/bin/promtool")
    if name == "helm" and (sys.platform, platform.machine()) == ("linux", "aarch64") and shutil.which("go"):
        return str(cached("helm", _build_helm) / "helm")  # Debian has none
    packages = _PACKAGES[name]
    prefix = cached(packages[0].replace("=", "-"), functools.partial(_install, packages))
    return str(prefix / "bin" / name)


def java_11():
    """The oldest Java that the JVM client runs on."""
    return str(cached("openjdk-11", functools.partial(_install, ("openjdk=11",))) / "bin/java")


def maven(*arguments, cwd):
    java_home = Path(find("java")).resolve().parent.parent
    variables = {"JAVA_HOME": java_home} if (java_home / "release").exists() else {}
    options = ["--quiet", "--batch-mode", f"-Dmaven.repo.local={cache() / 'maven'}"]
    with processes.scratch() as folder:
        if Path(find("java")).is_relative_to(cache()):
            variables["MAVEN_OPTS"] = f"{_machine_trust(folder)} {os.environ.get('MAVEN_OPTS', '')}"
        processes.run([find("mvn"), *options, *arguments], cwd=cwd, env=variables, timeout=900)


def _machine_trust(folder):
    """Java options to trust what the machine does, such as a proxy. A fetched Java brings its own list."""
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    if not authorities:
        return ""
    with warnings.catch_warnings(action="ignore"):  # some old roots have malformed serial numbers
        entries = [pkcs12.PKCS12Certificate(x509.load_der_x509_certificate(der), None) for der in authorities]
    store = folder / "trust.p12"
    store.write_bytes(pkcs12.serialize_java_truststore(entries, serialization.NoEncryption()))
    return f"-Djavax.net.ssl.trustStore={store}"


def _installed(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*map(str, debian), *os.get_exec_path()]))
    if path and name == "java":
        version = re.search(r'version "(\d+)', processes.run([path, "-version"], check=False).stderr)
        return path if version and int(version[1]) >= 17 else None  # Kafka 4 needs 17
    return path


def _install(packages, prefix):
    import rattler

    async def install():
        downloads = cache() / "conda"
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    with concurrent.futures.ThreadPoolExecutor() as pool:  # the caller may be on an event loop
        pool.submit(asyncio.run, install()).result()


def _build_helm(folder):
    processes.run(["go", "install", "helm.sh/helm/v4/cmd/helm@v4.3.2"], env={"GOBIN": folder}, timeout=1200)


def _unpack_debian_prometheus(folder):
    """With package lists of its own, so that it needs no root and changes nothing on the machine."""
    with processes.scratch() as work:
        (work / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}"]
        processes.run([*apt, "update"], timeout=600)
        processes.run([*apt, "download", "prometheus"], cwd=work, timeout=600)
        processes.run(
            [*apt, "download", "promtool"], cwd=work, timeout=600, check=False
        )  # apart since Debian 13
        for package in work.glob("*.deb"):
            processes.run(["dpkg-deb", "--extract", package, folder])
