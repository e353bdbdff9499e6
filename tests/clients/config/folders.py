"""A home and a project in a scratch folder."""

import json
import secrets

from teatro.config.resolve import Overrides, resolve_task
from teatro_core.runtime.home import Home
from teatro_lib.settings import edit
from teatro_lib.settings.layers import load_settings

TRIO = {"TEATRO_BASE_URL": "http://127.0.0.1:9/v1", "TEATRO_MODEL": "small"}


def new_key():
    return secrets.token_hex(16)


class Folders:
    def __init__(self, root):
        self.root = root.resolve()
        self.home = Home(str(self.root / "home"))
        self.project = self.root / "project"
        (self.project / ".git").mkdir(parents=True)
        self.environment = {"HOME": str(self.root)}
        self.in_home = edit.home_scope(self.home)
        self.in_project = edit.project_scope(self.home, str(self.project), self.environment)

    def write(self, relative, content):
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else _text(content).encode())
        return path

    def home_file(self, content, name="config.json"):
        return self.write(f"home/{name}", content)

    def project_file(self, content, name="config.json"):
        return self.write(f"project/.teatro/{name}", content)

    def load(self, folder="", **variables):
        return load_settings(self.home, str(self.project / folder), self.environment | variables)

    def trust(self, folder=""):
        edit.grant_trust(self.home, [layer for layer in self.load(folder).layers if layer.kind == "project"])

    def resolve(self, variables=(), prompt="", folder="", **flags):
        environment = self.environment | dict(variables)
        return resolve_task(self.home, str(self.project / folder), environment, Overrides(**flags), prompt)

    def target(self, variables=(), **flags):
        """The first model's provider, name and address, and the key that it would get."""
        resolved = self.resolve(variables, **flags)
        model = resolved.options.models[0]
        return model.provider, model.name, model.base_url, resolved.grant.credentials[model.provider].api_key


def _text(content):
    return content if isinstance(content, str) else json.dumps(content)
