"""The `docker run` command line that runs Teatro on one project, with one provider's key."""

import argparse
import csv
import io
import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from teatro_core import VERSION
from teatro_core.errors import UsageError
from teatro_core.home import Home
from teatro_core.project import is_within, working_folder
from teatro_core.settings.choice import Choice
from teatro_core.settings.files import settings_lock, write_text
from teatro_core.settings.grant import AWS_SECRETS
from teatro_core.settings.kept import KEPT_FILE, KeptRules
from teatro_core.settings.layers import CONFIG_VARIABLE, Loaded, is_trusted, keep_restrictions
from teatro_core.settings.providers import BARE_ADDRESS
from teatro_core.settings.resolve import Overrides, chooser_for
from teatro_core.settings.trust import CONFIG, KEYS, PROVIDERS, content_hash, record_trust

DEFAULT_IMAGE = f"teatro:{VERSION}"
INNER_HOME = "/teatro"
INNER_USER_HOME = "/user"
NO_KEYS = "{}\n"
TERMINAL_VARIABLES = ("TERM", "COLORTERM", "NO_COLOR", "TZ")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Launch(Struct, frozen=True):
    """`arguments` follow `docker`. `variables` go into its environment, so that no value shows in a process list."""

    arguments: list[str]
    variables: dict[str, str]
    notices: list[str]


def plan_launch(words: Sequence[str], home: Home, environment: Mapping[str, str], on_terminal: bool) -> Launch:
    """`words` follow `teatro docker run`. Writes the settings that the container gets, but starts nothing."""
    dashes = words.index("--") if "--" in words else len(words)
    own, passed = _take(words[:dashes], ["--image"], ["--api-key"], ["-C", "--cwd", "--workspace"])
    flags, _ = _take(passed, ["-p", "--provider"], ["-m", "--model"], ["--base-url"], ["--protocol"])
    image = own["image"] or environment.get("TEATRO_DOCKER_IMAGE") or DEFAULT_IMAGE
    if image.startswith("-"):
        raise UsageError(f"{image!r} is not an image's name.")
    overrides = Overrides(api_key=own["api_key"], trust="--trust" in passed, **flags)
    chooser = chooser_for(home, working_folder(own["cwd"]), environment, overrides)
    loaded = chooser.loaded
    if is_within(home.path, loaded.project) or is_within(
        os.path.realpath(environment.get("HOME", "/")), loaded.project
    ):
        raise UsageError(f"{loaded.project} holds your keys, so it is not mounted. Run this in a project's folder.")
    choice = chooser.choose()
    chooser.require_key(choice)
    variables = _model_variables(choice, environment)
    variables |= {name: environment[name] for name in TERMINAL_VARIABLES if name in environment}

    if environment.get(CONFIG_VARIABLE, "").strip():
        raise UsageError(
            f"The file in {CONFIG_VARIABLE} would not apply in the container. "
            "Unset the variable, and keep those settings in the home's or the project's config.json."
        )

    uid, gid = os.getuid(), os.getgid()
    arguments = ["run", "--rm", "--init", "-it" if on_terminal else "-i", "--user", f"{uid}:{gid}"]
    arguments += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--workdir", loaded.folder]
    for name, folder in (("TEATRO_HOME", INNER_HOME), ("HOME", INNER_USER_HOME)):
        arguments += ["--tmpfs", f"{folder}:exec,uid={uid},gid={gid},mode=700", "--env", f"{name}={folder}"]
    arguments += _mount(loaded.project, loaded.project, writable=True)
    for source, target in _read_only_mounts(loaded, choice):
        arguments += _mount(source, target)
    arguments += [part for name in variables for part in ("--env", name)]
    notices = []
    if urlsplit(choice.provider.base_url).hostname in LOOPBACK:
        arguments += ["--network", "host"]
        notices.append("The model is on this machine, so the container shares this machine's network.")
    if os.path.exists(home.file("vault.json")):
        notices.append("The vault stays outside the container, so its entries are not redacted there.")
    if image == DEFAULT_IMAGE:  # it is built here, and is on no registry
        arguments += ["--pull", "never"]
    return Launch([*arguments, image, *passed, *words[dashes:]], variables, notices)


def _take(words: Sequence[str], *options: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The values of some options, and the other words."""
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
    if choice.key:
        variables["TEATRO_API_KEY"] = choice.key.value
    elif provider.protocol == "bedrock":
        variables |= {name: environment[name] for name in (*AWS_SECRETS, "AWS_REGION") if name in environment}
    return variables


def _mount(source: str, target: str, writable: bool = False) -> list[str]:
    """Docker reads the value as a row of CSV, so a comma in a path must be quoted."""
    row = io.StringIO()
    csv.writer(row).writerow(["type=bind", f"source={source}", f"target={target}", *([] if writable else ["readonly"])])
    return ["--mount", row.getvalue().removesuffix("\r\n")]


def _read_only_mounts(loaded: Loaded, choice: Choice) -> list[tuple[str, str]]:
    """The user's rules and the one provider, and what in the project would later run on the host."""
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
        project_mounts = _project_mounts(loaded, staged)
    shared = [file for file in ("policy.json", "instructions.md") if os.path.isfile(home.file(file))]
    mounts = [(staged.file(file), f"{INNER_HOME}/{file}") for file in files]
    return mounts + [(home.file(file), f"{INNER_HOME}/{file}") for file in shared] + project_mounts


def _project_mounts(loaded: Loaded, staged: Home) -> list[tuple[str, str]]:
    guarded = [f"{loaded.project}/.git/{name}" for name in ("hooks", "config")]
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
    return [(path, path) for path in guarded if os.path.exists(path) and os.path.realpath(path) == path] + covered
