"""Runs Helm on the chart. It never sees the machine's own kubeconfig."""

import json
import os
from pathlib import Path

import yaml

from tests.services import processes, programs

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
MINIMAL = {"image": {"repository": "example.com/guardian"}, "kafka": {"bootstrapServers": "kafka:9092"}}
EVERYTHING = yaml.safe_load(Path(__file__).with_name("everything.yaml").read_text())
CLUSTERS = yaml.safe_load(Path(__file__).with_name("clusters.yaml").read_text())


def helm(*arguments, values=(), kubeconfig=os.devnull, check=True):
    """Each of `values` overrides those before it."""
    with processes.scratch() as folder:
        files = []
        for index, content in enumerate(values):
            files.append(folder / f"{index}.json")
            files[-1].write_text(json.dumps(content))
        # Variables such as HELM_KUBEAPISERVER would override the kubeconfig.
        env = {name: "" for name in os.environ if name.startswith(("HELM_", "KUBERNETES_"))}
        env |= {f"HELM_{kind}_HOME": folder for kind in ("CACHE", "CONFIG", "DATA")}
        env |= {"KUBECONFIG": kubeconfig, "KUBECACHEDIR": folder}
        command = [programs.find("helm"), *arguments, *(f"--values={file}" for file in files)]
        return processes.run(command, env=env, check=check)


def render(*values):
    """The objects of release `guardian` in namespace `shop`, by kind and name."""
    text = helm("template", "guardian", CHART, "--namespace=shop", values=values).stdout
    objects = [each for each in yaml.safe_load_all(text) if each]
    found = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert len(found) == len(objects)
    return found


def pod(objects, workload):
    return objects["Deployment", f"guardian-{workload}"]["spec"]["template"]


def container(objects, workload):
    return pod(objects, workload)["spec"]["containers"][0]


def rules(objects):
    return objects["PrometheusRule", "guardian"]["spec"]["groups"][0]["rules"]


def scaling_query(objects, deployment):
    return objects["ScaledObject", deployment]["spec"]["triggers"][0]["metadata"]["query"]
