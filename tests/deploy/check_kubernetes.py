"""Has a real kube-apiserver, on loopback, accept deploy/kubernetes, and the real autoscaler follow a `fanout`.

No pod runs. A small server stands in for Prometheus and its adapter, and passes a real broker's metrics on.
It needs etcd, kube-apiserver, kube-controller-manager, kubectl and openssl on PATH (conda-forge: etcd,
kubernetes-server, kubernetes-client).
Run: .venv/bin/python -m tests.deploy.check_kubernetes
"""

import contextlib
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.model import ModelServer
from tests.support.ports import free_port
from tests.support.stage import Stage, eventually

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"
METRICS_API = "external.metrics.k8s.io/v1beta1"


@contextlib.contextmanager
def running(folder, program, **flags):
    with open(folder / f"{program}.log", "wb") as log:
        command = [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def cluster(folder):
    """Yields a function that runs kubectl."""
    token, key, port = os.urandom(16).hex(), folder / "accounts.key", free_port()
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)

    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    access = {
        "clusters": [{"name": "local", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
    }
    (folder / "kubeconfig").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "local"} | access)
    )

    def kubectl(*arguments, input=None):
        command = ["kubectl", f"--kubeconfig={folder}/kubeconfig", "--warnings-as-errors", "-n", "teatro", *arguments]
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        return subprocess.run(command, input=input, env=environment, capture_output=True, text=True)

    with (
        running(
            folder,
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peers,
        ),
        running(
            folder,
            "kube-apiserver",
            etcd_servers=store,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            cert_dir=folder,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer="https://127.0.0.1",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.96.0.0/24",
        ),
    ):
        deadline = time.monotonic() + 120
        while kubectl("get", "--raw", "/readyz").returncode:
            if time.monotonic() > deadline:
                sys.exit((folder / "kube-apiserver.log").read_text()[-3000:])
            time.sleep(1)
        yield kubectl


def accepted(result):
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout


@contextlib.contextmanager
def adapter(folder, kubectl, metrics):
    """Offers what `metrics` returns, by name, through the API of external metrics."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            if name := self.path.partition("/namespaces/teatro/")[2].partition("?")[0]:
                item = {
                    "metricName": name,
                    "timestamp": time.strftime("%FT%TZ", time.gmtime()),
                    "value": metrics()[name],
                }
                answer = {"kind": "ExternalMetricValueList", "apiVersion": METRICS_API, "items": [item]}
            else:
                answer = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": METRICS_API, "resources": []}
            self.send_response(200 if self.path.startswith(f"/apis/{METRICS_API}") else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "apiserver.crt", folder / "apiserver.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        accepted(kubectl("create", "service", "externalname", "adapter", "--external-name", "localhost"))
        group, version = METRICS_API.split("/")
        spec = {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100}
        spec["service"] = {"namespace": "teatro", "name": "adapter", "port": server.server_port}
        api = {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"{version}.{group}"},
        }
        accepted(kubectl("create", "-f", "-", input=json.dumps(api | {"spec": spec | {"insecureSkipTLSVerify": True}})))
        yield
        server.shutdown()


def check_scaling(folder, kubectl):
    """One worker of the manifest's capacity has 40 items, so 4 run and 36 wait."""
    stage, port = Stage(folder / "user", folder / "project", ModelServer()), free_port()
    fleet = Fleet(stage, folder)
    stage.run("broker", "listen", f"tcp://127.0.0.1:{free_port()}", "--metrics", port)
    fleet.ticket = stage.run("invite", "worker", "--pool").stdout.strip()
    headers = {"Authorization": "Bearer " + stage.run("broker", "token").stdout.strip()}

    def metrics():
        with urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/metrics", None, headers)) as page:
            return dict(line.split() for line in page.read().decode().splitlines() if line[0] != "#")

    def await_pods(count):
        wanted = ("get", "deployment/workers", "-o", "jsonpath={.status.replicas}")
        eventually(lambda: accepted(kubectl(*wanted)) == str(count), f"{count} pods")
        print(f"{metrics()['teatro_queue_depth']} calls wait, and the autoscaler has made it {count} pod(s).")

    controllers = running(
        folder,
        "kube-controller-manager",
        kubeconfig=folder / "kubeconfig",
        controllers="horizontalpodautoscaling,deployment,replicaset",
        horizontal_pod_autoscaler_sync_period="2s",
        leader_elect="false",
        secure_port=0,
    )
    try:
        with adapter(folder, kubectl, metrics), controllers:
            fleet.add("--capacity", 4)
            await_pods(1)
            fanout = stage.start("fanout", "--yolo", "--command", "touch {}; sleep 300", *range(40))
            await_pods(9)
            fanout.terminate()
            sooner = {"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}}
            accepted(kubectl("patch", "hpa/workers", "--patch", json.dumps(sooner)))
            await_pods(1)
    finally:
        stage.end_commands()
        fleet.dismiss(fleet.processes)
        stage.stop()


def main():
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as kubectl:
        print("kube-apiserver", json.loads(accepted(kubectl("get", "--raw", "/version")))["gitVersion"])
        print(accepted(kubectl("apply", "--validate=strict", "-k", str(MANIFESTS))), end="")
        accepted(kubectl("create", "serviceaccount", "default"))  # a controller would
        for workload in ("statefulset/broker", "deployment/workers"):
            spec = json.loads(accepted(kubectl("get", workload, "-o", "json")))["spec"]
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec["template"]["spec"]}
            for claim in spec.get("volumeClaimTemplates", ()):
                name = claim["metadata"]["name"]
                pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
            accepted(kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(pod)))
            pod["spec"]["hostNetwork"] = True
            if "PodSecurity" not in kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(pod)).stderr:
                sys.exit("The namespace does not enforce its security level.")
            print(f"A pod of {workload} is admitted at the restricted security level.")
        check_scaling(Path(folder), kubectl)


if __name__ == "__main__":
    main()
