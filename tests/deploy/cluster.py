"""A real kube-apiserver on loopback. It has no kubelet, so it stores and validates but runs nothing."""

import contextlib
import json
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.deploy.processes import output_of, server
from tests.harness import call, free_port


@dataclass
class Cluster:
    kubeconfig: Path

    def kubectl(self, *arguments, objects=()):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", self.kubeconfig.with_name("cache")]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
        return subprocess.run([*command, *arguments], input=listed, capture_output=True, text=True, timeout=120)

    def must(self, *arguments, objects=()):
        done = self.kubectl(*arguments, objects=objects)
        assert done.returncode == 0, done.stderr

    def complaints(self, objects):
        """The errors and warnings of a server-side dry run, or "" if there are none."""
        flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        done = self.kubectl("apply", *flags, "-f", "-", objects=objects)
        return (done.stderr or f"exit status {done.returncode}") if done.returncode else ""


@contextlib.contextmanager
def cluster(program, folder):
    with _etcd(folder) as etcd:
        port, token = free_port(), secrets.token_hex()
        output_of("openssl", "genrsa", "-out", folder / "sa.key", "2048")
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": address}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        api = Cluster(folder / "kubeconfig")
        api.kubeconfig.write_text(json.dumps(config))
        with server(
            program,
            f"--etcd-servers=http://{etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://localhost",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            # No controller is there to make each namespace's default account.
            "--disable-admission-plugins=ServiceAccount",
            cwd=folder,
            log=folder / "apiserver.log",
            ready=lambda: api.kubectl("get", "--raw", "/readyz").returncode == 0,
        ):
            yield api


@contextlib.contextmanager
def _etcd(folder):
    address = f"127.0.0.1:{free_port()}"
    with server(
        "etcd",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls=http://{address}",
        f"--advertise-client-urls=http://{address}",
        "--listen-peer-urls=http://127.0.0.1:0",
        log=folder / "etcd.log",
        ready=lambda: call(address, "GET", "/health").status == 200,
    ):
        yield address
