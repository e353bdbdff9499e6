"""Builds the `docker run` command line that runs Teatro on one project, with one provider's key."""

import argparse
import csv
import io
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from teatro.cli.container_helper import ModelRelay
from teatro.config.choice import Choice
from teatro.config.grant import AWS_SECRETS, describe_key, token_source
from teatro.config.resolve import chooser_for
from teatro_core import VERSION
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import settings_lock, write_text
from teatro_core.util.project import is_within, working_folder
from teatro_core.util.values import LOOPBACK_NAMES
from teatro_lib.git import git_config
from teatro_lib.secrets.vault import Entry, Vault
from teatro_lib.settings.kept import KEPT_FILE, KeptRules
from teatro_lib.settings.layers import CONFIG_VARIABLE, Loaded, is_trusted, keep_restrictions
from teatro_lib.settings.providers import BARE_ADDRESS
from teatro_lib.settings.trust import CONFIG, KEYS, PROVIDERS, content_hash, record_trust

DEFAULT_IMAGE = f"teatro:{VERSION}"
INNER_HOME = "/teatro"
INNER_USER_HOME = "/user"
NO_KEYS = "{}\n"
TERMINAL_VARIABLES = ("TERM", "COLORTERM", "NO_COLOR", "TZ")
DESKTOP_HOST = "host.docker.internal"  # Docker Desktop leads this name to the host's loopback address.
# No mount can guard what is missing, and an empty `commondir` would break git.
WATCHED = (".git", ".git/commondir")


class Launch(Struct, frozen=True):
    """`arguments` follow `docker`, and `variables` go into its environment. `docker inspect` shows both.

    Secrets are therefore files in the `private` folder, which is to be removed afterwards. `watched` are the control
    paths that the container could make or replace.
    """

    arguments: list[str]
    variables: dict[str, str]
    private: str
    relay: ModelRelay | None
    watched: list[str]


def plan_launch(words: Sequence[str], home: Home, environment: Mapping[str, str], on_terminal: bool) -> Launch:
    """`words` follow `teatro docker run`. Writes the settings that the container gets, but starts nothing."""
    dashes = words.index("--") if "--" in words else len(words)
    own, passed = _take(words[:dashes], ["--image"], ["--api-key"], ["-C", "--cwd", "--workspace"])
    flags, _ = _take(passed, ["-p", "--provider"], ["-m", "--model"], ["--base-url"], ["--protocol"])
    image = own["image"] or environment.get("TEATRO_DOCKER_IMAGE") or DEFAULT_IMAGE
    if image.startswith("-"):
        raise UsageError(f"{image!r} is not an image's name.")
    overrides = {"api_key": own["api_key"], "trust": "--trust" in passed, **flags}
    chooser = chooser_for(home, working_folder(own["cwd"]), environment, overrides)
    loaded = chooser.loaded
    if is_within(home.path, loaded.project) or is_within(
        os.path.realpath(environment.get("HOME", "/")), loaded.project
    ):
        raise UsageError(f"{loaded.project} holds your keys, so it is not mounted. Run this in a project's folder.")
    choice = chooser.choose()
    chooser.require_key(choice)
    if token_source(choice, chooser.keyring):
        raise UsageError(f"A container gets only a key, and not {describe_key(choice, chooser.keyring)}. Use a key.")
    if environment.get(CONFIG_VARIABLE, "").strip():
        raise UsageError(
            f"The file in {CONFIG_VARIABLE} would not apply in the container. "
            "Unset the variable, and keep those settings in config.json, in ~/.teatro or the project."
        )

    address = urlsplit(choice.provider.base_url)
    if address.hostname in LOOPBACK_NAMES and sys.platform == "darwin":  # A socket file cannot be mounted there.
        choice, passed = _at_desktop_host(choice, passed)
    variables = _model_variables(choice, environment)
    variables |= {name: environment[name] for name in TERMINAL_VARIABLES if name in environment}
    secrets = _secret_files(choice, home, environment)
    controls = _control_paths(loaded.project)
    mounts = _read_only_mounts(loaded, choice, controls)

    os.makedirs(home.run, 0o700, exist_ok=True)
    private, relay = tempfile.mkdtemp(prefix="docker-", dir=home.run), None
    for name, content in secrets.items():
        write_text(os.path.join(private, name), content, private=True)
        mounts.append((os.path.join(private, name), f"{INNER_HOME}/{name}"))
    if address.hostname in LOOPBACK_NAMES and sys.platform != "darwin":
        port = address.port or (443 if address.scheme == "https" else 80)
        relay = ModelRelay(os.path.join(private, "model"), address.hostname, port)
        mounts.append((relay.path, f"{INNER_HOME}/model"))
        variables["TEATRO_MODEL_SOCKET"] = f"{address.scheme}://{address.netloc}={INNER_HOME}/model"

    uid, gid = os.getuid(), os.getgid()
    arguments = ["run", "--rm", "--init", "-it" if on_terminal else "-i", "--user", f"{uid}:{gid}"]
    arguments += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--workdir", loaded.folder]
    for name, folder in (("TEATRO_HOME", INNER_HOME), ("HOME", INNER_USER_HOME)):
        arguments += ["--tmpfs", f"{folder}:exec,uid={uid},gid={gid},mode=700", "--env", f"{name}={folder}"]
    arguments += _mount(loaded.project, loaded.project, writable=True)
    if os.path.isdir(dot_git := f"{loaded.project}/.git") and not os.path.islink(dot_git):
        arguments += _mount(dot_git, dot_git, writable=True)  # A mount point cannot be moved aside and replaced.
    for source, target in mounts:
        arguments += _mount(source, target)
    arguments += [part for name in variables for part in ("--env", name)]
    if image == DEFAULT_IMAGE:  # it is built here, and is on no registry
        arguments += ["--pull", "never"]
    watched = [*(f"{loaded.project}/{name}" for name in WATCHED), *controls]
    return Launch(
        [*arguments, image, *passed, *words[dashes:]], variables, private, relay, list(dict.fromkeys(watched))
    )


def _take(words: Sequence[str], *options: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Returns the values of some options, and the other words."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in options:
        parser.add_argument(*names)
    try:
        values, others = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise UsageError(f"{error.argument_name} needs a value.") from None
    return vars(values), others


def _model_variables(choice: Choice, environment: Mapping[str, str]) -> dict[str, str]:
    provider = choice.provider
    variables = {"TEATRO_BASE_URL": provider.base_url, "TEATRO_MODEL": choice.model}
    if provider.name != BARE_ADDRESS:
        variables["TEATRO_PROVIDER"] = provider.name
    if provider.protocol == "bedrock" and not choice.key:
        variables["AWS_SHARED_CREDENTIALS_FILE"] = f"{INNER_HOME}/aws-credentials"
        if "AWS_REGION" in environment:
            variables["AWS_REGION"] = environment["AWS_REGION"]
    return variables


def _secret_files(choice: Choice, home: Home, environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the files by their names in the container's home. The vault only redacts, so it has no allowances."""
    files, provider = {}, choice.provider
    if choice.key:
        keys = {provider.key_ref: {"key": choice.key.value, "origin": provider.origin}}
        files[KEYS] = msgspec.json.encode(keys).decode()
    elif provider.protocol == "bedrock":
        lines = (f"{name.lower()} = {environment[name]}\n" for name in AWS_SECRETS if name in environment)
        files["aws-credentials"] = "".join(("[default]\n", *lines))
    if entries := {name: Entry(entry.value) for name, entry in Vault(home).read().items()}:
        files["vault.json"] = msgspec.json.encode({"entries": entries}).decode()
    return files


def _at_desktop_host(choice: Choice, passed: list[str]) -> tuple[Choice, list[str]]:
    provider, address = choice.provider, urlsplit(choice.provider.base_url)
    host = f"{DESKTOP_HOST}:{address.port}" if address.port else DESKTOP_HOST
    url = address._replace(netloc=host).geturl()
    moved = replace(provider, base_url=url, entry=replace(provider.entry, base_url=url))
    return replace(choice, provider=moved), [word.replace(f"//{address.netloc}", f"//{host}") for word in passed]


def _control_paths(project: str) -> list[str]:
    """Lists the paths that would later run on the host. A missing one is made empty, so that it can be mounted."""
    paths = [f"{project}/.teatro"]
    if os.path.isfile(f"{project}/.git"):  # In a linked worktree it names the repository.
        paths.append(f"{project}/.git")
    elif os.path.isdir(f"{project}/.git"):
        paths += [f"{project}/.git/{name}" for name in ("hooks", "config.worktree", "config")]
        entries = git_config.parse(git_config.read_text(paths[-1]))
        for name in git_config.values(entries, "core", "hookspath"):
            folder = os.path.normpath(os.path.join(project, os.path.expanduser(name)))
            if folder.startswith(project + "/"):  # Husky's hooks call those in the folder above.
                paths.append(os.path.dirname(folder) if folder.endswith("/.husky/_") else folder)
    for path in paths:
        if not os.path.lexists(path) and os.path.realpath(path) == path:
            with suppress(OSError):  # Where the user cannot write, neither can the container.
                if path.endswith(("/config", "/config.worktree")):
                    open(path, "a").close()
                else:
                    os.makedirs(path)
    return paths


def _mount(source: str, target: str, writable: bool = False) -> list[str]:
    """Docker reads the value as a row of CSV, so a comma in a path must be quoted."""
    row = io.StringIO()
    csv.writer(row).writerow(["type=bind", f"source={source}", f"target={target}", *([] if writable else ["readonly"])])
    return ["--mount", row.getvalue().removesuffix("\r\n")]


def _read_only_mounts(loaded: Loaded, choice: Choice, controls: list[str]) -> list[tuple[str, str]]:
    """Mounts the user's rules, the one provider, and what in the project would later run on the host."""
    home, name = loaded.home, choice.provider.name
    # Containers of one project and provider get the same files, so two that start at once do not disturb each other.
    staged = Home(os.path.join(home.project_store(loaded.project), "docker", name.encode().hex()))
    config = loaded.layers[0].document(CONFIG)
    files = {
        CONFIG: {key: value for key, value in config.items() if key not in ("provider", "model", "fallbacks")},
        PROVIDERS: {"providers": {} if name == BARE_ADDRESS else {name: choice.provider.entry}},
        "trust.json": {},
        KEPT_FILE: {},
    }
    keep_restrictions(loaded)
    with settings_lock(home):
        for file, content in files.items():
            write_text(staged.file(file), msgspec.json.encode(content).decode(), private=True)
        write_text(staged.file(KEYS), NO_KEYS, private=True)
        project_mounts = _project_mounts(loaded, staged, controls)
    shared = [file for file in ("policy.json", "instructions.md") if os.path.isfile(home.file(file))]
    mounts = [(staged.file(file), f"{INNER_HOME}/{file}") for file in files]
    return mounts + [(home.file(file), f"{INNER_HOME}/{file}") for file in shared] + project_mounts


def _project_mounts(loaded: Loaded, staged: Home, controls: list[str]) -> list[tuple[str, str]]:
    guarded = list(controls)
    covered = []
    for layer in loaded.layers:
        if layer.kind == "project":
            guarded.append(layer.directory)
            KeptRules(staged).save(layer.directory, [*layer.removed, *KeptRules(loaded.home).of(layer.directory)])
            files = dict(layer.files)
            if KEYS in files and os.path.realpath(layer.path(KEYS)) == layer.path(KEYS):
                files[KEYS] = NO_KEYS
                covered.append((staged.file(KEYS), layer.path(KEYS)))
            if is_trusted(loaded.home, layer):
                record_trust(staged, layer.directory, content_hash(layer.values, files))
    # Docker follows a link on the host, so a repository could use one to bring any folder in.
    real = dict.fromkeys(map(os.path.realpath, guarded))
    inside = (path for path in real if path != loaded.project and is_within(path, loaded.project))
    return [(path, path) for path in inside if os.path.exists(path)] + covered
