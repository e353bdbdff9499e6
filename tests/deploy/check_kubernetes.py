"""Has a real kube-apiserver, on loopback, accept deploy/kubernetes. No pod runs.

It needs etcd, kube-apiserver, kubectl and openssl on PATH (conda-forge: etcd, kubernetes-server, kubernetes-client).
Run: .venv/bin/python tests/deploy/check_kubernetes.py
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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

    def kubectl(*arguments, input=None):
        access = [f"--server=https://127.0.0.1:{port}", f"--certificate-authority={folder}/apiserver.crt"]
        command = ["kubectl", *access, f"--token={token}", "--warnings-as-errors", "-n", "teatro", *arguments]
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


if __name__ == "__main__":
    main()
