"""Helm against a real API server, which validates each object and applies Pod Security."""

import functools

import pytest

from tests.deploy import chart
from tests.services import kubernetes
from tests.services.waiting import until

CUSTOM = {"ServiceMonitor": "monitoring.coreos.com/v1", "PrometheusRule": "monitoring.coreos.com/v1"}
CUSTOM["ScaledObject"] = "keda.sh/v1alpha1"
COLLECTIONS = [
    "/apis/apps/v1/namespaces/shop/deployments",
    "/apis/apps/v1/namespaces/shop/statefulsets",
    "/apis/policy/v1/namespaces/shop/poddisruptionbudgets",
    "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies",
    *(f"/api/v1/namespaces/shop/{kind}" for kind in ("services", "configmaps", "serviceaccounts")),
    *(f"/apis/{version}/namespaces/shop/{kind.lower()}s" for kind, version in CUSTOM.items()),
]


@pytest.fixture
def server():
    """With a restricted namespace, and the operators' custom resources, which accept any content here."""
    with kubernetes.start() as (api, kubeconfig):
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("warn", "enforce")}
        api.post(
            "/api/v1/namespaces", json={"metadata": {"name": "shop", "labels": labels}}
        ).raise_for_status()
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        for kind, api_version in CUSTOM.items():
            (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
            spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
            spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
            definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
            api.post(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition
            ).raise_for_status()
        until(lambda: all(api.get(path).is_success for path in COLLECTIONS))
        yield api, functools.partial(chart.helm, "--namespace=shop", kubeconfig=kubeconfig)


def test_install_upgrade_and_uninstall_without_a_warning(server):
    api, helm = server

    def stored():
        lists = [api.get(path).raise_for_status().json() for path in COLLECTIONS]
        return {
            (each["kind"].removesuffix("List"), item["metadata"]["name"]): item
            for each in lists
            for item in each["items"]
        }

    def upgrade(*values):
        return helm("upgrade", "guardian", chart.CHART, values=values).stderr

    least = ["--set=kafka.bootstrapServers=kafka:9092", "--set=image.repository=example.com/guardian"]
    assert helm("install", "guardian", chart.CHART, *least).stderr == ""
    assert {kind for kind, _ in stored()} == {"Deployment", "Service", "ConfigMap", "ServiceAccount"}

    assert upgrade(chart.EVERYTHING) == ""
    rendered, before = chart.render(chart.EVERYTHING), stored()
    assert set(before) == {key for key in rendered if key[0] != "Pod"}
    strictly = {"dryRun": "All", "fieldValidation": "Strict"}
    for (kind, _), doctor in rendered.items():
        if kind == "Pod":
            answer = api.post("/api/v1/namespaces/shop/pods", json=doctor, params=strictly)
            assert answer.is_success, answer.text
            assert "warning" not in answer.headers

    # A change of config rolls the watcher alone. A privileged container shows that warnings do come through.
    loose = {"sink": {"securityContext": {"allowPrivilegeEscalation": True}}}
    warning = upgrade(chart.EVERYTHING, {"watcher": {"settings": {"window": "2m"}}, "consumers": loose})
    assert "would violate PodSecurity" in warning
    after = stored()
    assert chart.pod(after, "watcher") != chart.pod(before, "watcher")
    assert chart.pod(after, "billing") == chart.pod(before, "billing")

    assert upgrade(chart.CLUSTERS) == ""
    assert [kind for kind, _ in stored() if kind in ("Deployment", "StatefulSet")] == ["StatefulSet"]

    helm("uninstall", "guardian")
    assert stored() == {}
