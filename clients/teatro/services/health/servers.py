"""Finds the model servers that already run on this machine."""

from concurrent.futures import ThreadPoolExecutor

from teatro.config.choice import Chooser
from teatro.config.discovery import ask_server
from teatro_core.runtime.errors import TeatroError
from teatro_lib.settings.providers import Provider

NO_PROBE = "TEATRO_NO_PROBE"
USUAL_SERVERS = ("ollama", "lmstudio", "vllm", "llamacpp")
PROBE_SECONDS = 2


def running_servers(chooser: Chooser) -> dict[str, list[str]]:
    """Lists the models of each server that answers. With `NO_PROBE`, only addresses that the user gave count."""
    providers = [chooser.registry.get(name) for name in USUAL_SERVERS]
    if chooser.loaded.environment.get(NO_PROBE):
        providers = [each for each in providers if each.base_url != each.preset.base_url]
    with ThreadPoolExecutor() as pool:
        served = pool.map(lambda provider: served_models(chooser, provider), providers)
        return {provider.name: models for provider, models in zip(providers, served, strict=True) if models}


def served_models(chooser: Chooser, provider: Provider) -> list[str]:
    """Lists the models that may be chosen unasked, in the server's order, or none if it does not answer."""
    try:
        return [model for model in ask_server(chooser, provider, PROBE_SECONDS) if _chats_here(model)]
    except TeatroError:
        return []


def _chats_here(model: str) -> bool:
    """Ollama lists its hosted models beside the local ones, and would send the user's code away."""
    name = model.lower()
    return not name.endswith((":cloud", "-cloud")) and not any(word in name for word in ("embed", "rerank"))
