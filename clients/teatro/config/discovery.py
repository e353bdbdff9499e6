"""Asks a provider which models it serves, and keeps their windows and prices for later tasks."""

from typing import Any

import msgspec

from teatro.config.choice import Choice, Chooser
from teatro.config.facts import Known, remember_server
from teatro.config.grant import credentials_for
from teatro_core.messages.model import Credentials, Prices
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.http import client, httpx
from teatro_lib.chatgpt.oauth import access_token
from teatro_lib.settings.providers import Provider

MAX_ANSWER_SIZE = 16 * 1024**2
MAX_PAGES = 20
WINDOW_FIELDS = (
    "max_input_tokens",  # Anthropic
    "inputTokenLimit",  # Gemini
    "max_model_len",  # vLLM
    "context_length",  # OpenRouter, Together, Moonshot
    "context_window",  # Groq
    "max_context_length",  # Mistral
)
KEY_HEADERS = {"gemini": "x-goog-api-key"}
ANTHROPIC_VERSION = "2026-10-21"


def ask_server(chooser: Chooser, provider: Provider, timeout: float = 10) -> dict[str, Known]:
    """Returns what the server says of each model. Raises `TeatroError` if it cannot be asked."""
    if provider.protocol in ("azure", "bedrock", "vertex") or provider.preset.token_source == "entra":
        raise UsageError(f"{provider.name} lists its models in its own console. Add one with `teatro model add`.")
    if not provider.base_url:
        raise UsageError(f"{provider.name} has no address. Run `teatro provider add {provider.name} --base-url URL`.")
    selected = chooser.selection()[0]
    is_chosen = selected is not None and selected.origin == provider.origin
    choice = Choice(provider, "", chooser.key_for(provider, chosen=is_chosen))
    chooser.require_key(choice)
    credentials = credentials_for(choice, chooser.keyring)
    if credentials.token_source == "chatgpt":
        token = access_token(credentials.token_file, provider.origin, credentials.variables)
        credentials = msgspec.structs.replace(credentials, api_key=token)
    url, query = _listing(provider)
    models: dict[str, Known] = {}
    with client(credentials.variables, timeout) as http:
        http.headers.update(_headers(choice, credentials))
        for _ in range(MAX_PAGES):
            page = fetch_json(http, "GET", url, params=query)
            models |= _models_of(page, url, provider)
            if not (cursor := _next_page(page)):
                break
            query |= cursor
    remember_server(chooser.loaded.home, provider.catalogue, models)
    return models


def fetch_json(http: httpx.Client, method: str, url: str, remedy: str = "", **request: Any) -> Any:
    """An error never repeats the server's words, which may repeat the key. `remedy` replaces the usual advice."""
    body = bytearray()
    try:
        with http.stream(method, url, **request) as response:
            if not response.is_success:
                usual = "Check the key." if response.status_code in (401, 403) else "Check the address."
                raise TeatroError(f"{url} answered {response.status_code}. {remedy or usual}")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_ANSWER_SIZE:
                    raise TeatroError(f"{url} sent more than {MAX_ANSWER_SIZE // 1024**2} MiB.")
        return msgspec.json.decode(body)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TeatroError(f"Cannot reach {url}: {str(error) or type(error).__name__}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise TeatroError(f"{url} did not answer with JSON. Check the address.") from None


def _listing(provider: Provider) -> tuple[str, dict[str, str]]:
    if provider.protocol == "ollama":
        return f"{provider.base_url.removesuffix('/v1').removesuffix('/api')}/api/tags", {}
    if provider.protocol == "anthropic":
        return f"{provider.base_url.removesuffix('/v1')}/v1/models", {"limit": "1000"}
    return f"{provider.base_url}/models", {"pageSize": "1000"} if provider.protocol == "gemini" else {}


def _headers(choice: Choice, credentials: Credentials) -> dict[str, str]:
    protocol, options = choice.provider.protocol, choice.provider.options(choice.model)
    headers = (
        {"anthropic-version": str(options.get("apiVersion", ANTHROPIC_VERSION))} if protocol == "anthropic" else {}
    )
    if key := credentials.api_key:
        name = str(options.get("keyHeader") or KEY_HEADERS.get(protocol, "authorization")).lower()
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    return headers | {name.lower(): value for name, value in credentials.headers.items()}


def _next_page(page: Any) -> dict[str, str]:
    if isinstance(page, dict) and page.get("nextPageToken"):
        return {"pageToken": str(page["nextPageToken"])}
    if isinstance(page, dict) and page.get("has_more") and page.get("last_id"):
        return {"after_id": str(page["last_id"])}
    return {}


def _models_of(page: Any, url: str, provider: Provider) -> dict[str, Known]:
    items = page.get("data", page.get("models")) if isinstance(page, dict) else page
    if not isinstance(items, list):
        raise TeatroError(f"{url} did not answer with a list of models. Check the address and the protocol.")
    models = {}
    for item in items:
        if not isinstance(item, dict) or ("slug" in item and item.get("visibility", "list") != "list"):
            continue  # A ChatGPT plan also lists models that are not meant to be chosen.
        if isinstance(name := item.get("id") or item.get("slug") or item.get("name"), str):
            name = name.removeprefix("models/") if provider.protocol == "gemini" else name
            models[name] = Known(_window(item), _prices(item.get("pricing")))
    return models


def _window(item: dict[str, Any]) -> int | None:
    """llama.cpp's `meta.n_ctx` is the window that it was started with, which is the one that holds."""
    meta = item.get("meta")
    sizes = [meta.get("n_ctx") if isinstance(meta, dict) else None, *map(item.get, WINDOW_FIELDS)]
    return next((size for size in sizes if type(size) is int and 0 < size < 10**9), None)


def _prices(pricing: Any) -> Prices | None:
    """Reads OpenRouter's prices: dollars per token, as text, and negative where the price varies."""
    try:
        names = ("prompt", "completion", "input_cache_read", "input_cache_write")
        rates = [round(float(pricing[name]) * 1e6, 6) if pricing.get(name) is not None else None for name in names]
    except (AttributeError, TypeError, ValueError):
        return None
    if rates[0] is None or rates[1] is None or not all(rate is None or 0 <= rate < 1e9 for rate in rates):
        return None
    return Prices(input=rates[0], output=rates[1], cache_read=rates[2], cache_write=rates[3])
