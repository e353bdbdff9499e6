"""Sets up a model that Teatro serves itself."""

import importlib.util
import os
import random
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from teatro import Client
from teatro.config import manage
from teatro.config.discovery import ask_server
from teatro.config.resolve import Overrides, chooser_for
from teatro.config.resolved import LOCAL_PROVIDER
from teatro.sdk import local_model
from teatro.services.health.test_call import try_model
from teatro.services.local_model import hub
from teatro.services.local_model.server_process import is_free
from teatro.wizard.dialogue import Dialogue
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.files import write_text
from teatro_lib.settings.edit import Scope, editing
from teatro_lib.settings.trust import PROVIDERS

DEFAULT_MODEL = "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"
WINDOW = 32_768
PORTS = range(20_200, 32_000)  # below those that systems hand out to outgoing connections


def set_up_local(dialogue: Dialogue, scope: Scope, environment: Mapping[str, str]) -> None:
    program = shutil.which("llama-server", path=environment.get("PATH"))
    if not program and not importlib.util.find_spec("llama_cpp"):
        raise UsageError(
            "A local model needs llama-server on the PATH: `brew install llama.cpp`, or `conda install -c conda-forge "
            "llama.cpp`. Teatro's `local` extra serves too, but needs a compiler."
        )
    file = _model_file(dialogue, scope, environment)
    model = re.sub(r"[^\w.-]", "-", os.path.splitext(os.path.basename(file))[0])
    port = next(filter(is_free, random.sample(PORTS, 100)))
    config = local_model.LocalModelConfig(file, model, port, WINDOW, os.path.abspath(program) if program else "")
    before = None
    with suppress(UsageError):
        before = local_model.read_local_config(scope.home)
    entry_before = _install(scope, config, _entry(config))
    try:
        with Client("/", environment, dialogue.say) as teatro:
            try_model(teatro, {"provider": LOCAL_PROVIDER, "model": model})
    except (TeatroError, KeyboardInterrupt):
        if before and entry_before:
            _install(scope, before, entry_before)
        else:
            _uninstall(scope)
        raise
    chooser = chooser_for(scope.home, "/", environment, Overrides())
    provider = chooser.registry.get(LOCAL_PROVIDER)
    if (served := ask_server(chooser, provider).get(model)) and served.window:  # a model may have a shorter one
        manage.save_model(scope, provider, model, {("contextWindow",): served.window})
    manage.choose_model(scope, provider, model)


def _entry(config: local_model.LocalModelConfig) -> dict[str, object]:
    """llama-cpp-python leaves most models' tool calls in the text."""
    preset, mode = ({"preset": "llamacpp"}, {}) if config.program else ({}, {"toolCallMode": "xml"})
    return {**preset, "baseUrl": f"{config.origin}/v1", "models": {config.model: {"contextWindow": WINDOW, **mode}}}


def _install(scope: Scope, config: local_model.LocalModelConfig, entry: object) -> object:
    """Returns the provider's entry that it replaced."""
    local_model.stop(scope.home)
    write_text(
        local_model.config_path(scope.home), msgspec.json.format(msgspec.json.encode(config)).decode(), private=True
    )
    with editing(scope, PROVIDERS) as providers:
        replaced = providers.get(("providers", LOCAL_PROVIDER))
        providers.set(("providers", LOCAL_PROVIDER), entry)
    manage.save_key(scope, LOCAL_PROVIDER, os.urandom(24).hex(), config.origin)
    return replaced


def _uninstall(scope: Scope) -> None:
    local_model.stop(scope.home)
    manage.remove_provider(scope, LOCAL_PROVIDER)
    manage.remove_key(scope, LOCAL_PROVIDER)
    os.unlink(local_model.config_path(scope.home))


def _model_file(dialogue: Dialogue, scope: Scope, environment: Mapping[str, str]) -> str:
    answer = dialogue.line("A GGUF file, or a Hugging Face name", DEFAULT_MODEL).strip("'\"")
    path = os.path.abspath(os.path.expanduser(answer))
    if not os.path.isfile(path):
        if not hub.is_hub_name(answer) or (answer.endswith(".gguf") and ":" not in answer):
            raise UsageError(f"There is no file {path}. A name on the hub looks like {DEFAULT_MODEL}.")
        path = _download(dialogue, hub.locate(answer, scope.home, environment), environment)
    try:
        with open(path, "rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path} is not a GGUF file.")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return path


def _download(dialogue: Dialogue, download: hub.Download, environment: Mapping[str, str]) -> str:
    from rich import progress
    from rich.console import Console

    if not os.path.isfile(download.path):
        if not dialogue.confirm(f"Download {download.size / 1e9:.2f} GB to {download.path}?"):
            raise UsageError("Nothing was downloaded.")
        columns = (progress.BarColumn, progress.DownloadColumn, progress.TransferSpeedColumn)
        bar = progress.Progress(
            *(column() for column in columns), progress.TimeRemainingColumn(), console=Console(file=dialogue.out)
        )
        with bar:
            task = bar.add_task("", total=download.size)
            hub.fetch(download, environment, lambda done: bar.update(task, completed=done))
    return download.path
