"""Builds what a task borrows from its client: credentials by provider, and an environment without the keys."""

import os
from collections.abc import Iterable

from teatro.config.choice import Choice
from teatro.config.keys import Keyring, clean_key
from teatro_core.messages.model import Credentials
from teatro_core.messages.tasks import Grant, Webhook
from teatro_core.util.files import read_text
from teatro_core.util.network_variables import NETWORK_VARIABLES
from teatro_core.util.values import names_secret

AWS_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
SHORTEST_KEY = 12  # local servers take words such as "EMPTY" for a key, which any variable might hold


def credentials_for(choice: Choice, keyring: Keyring) -> Credentials:
    environment = keyring.registry.loaded.environment
    names = [name for name in NETWORK_VARIABLES if name in environment]
    if _signs_with_aws(choice):
        unrelated = keyring.variables()
        names += [name for name in environment if name == "HOME" or (name.startswith("AWS_") and name not in unrelated)]
    variables = {name: text for name in names if (text := environment[name]).isprintable()}
    key = choice.key
    headers = {name: value.strip() for name, value in choice.provider.entry.headers.items()}
    return Credentials(
        api_key=key.value if key else "", key_source=key.source if key else "", headers=headers, variables=variables
    )


def _signs_with_aws(choice: Choice) -> bool:
    return choice.provider.protocol == "bedrock" and choice.key is None


def build_grant(choices: Iterable[Choice], keyring: Keyring) -> Grant:
    loaded = keyring.registry.loaded
    environment, settings = loaded.environment, loaded.settings
    secret_names = keyring.variables()
    credentials = {}
    for choice in choices:
        credentials[choice.provider.name] = credentials_for(choice, keyring)
        if _signs_with_aws(choice):
            secret_names.update(AWS_SECRETS)
    tool_keys = {}
    if found := keyring.for_search():
        origin, search_key = found
        # Named by its origin, so that it cannot go astray in a task that was started with other settings.
        tool_keys[origin] = clean_key(search_key.value, search_key.source)
    keys = [
        *tool_keys.values(),
        settings.notify.url or "",
        *(each.api_key for each in credentials.values()),
        *(environment[name].strip() for name in sorted(secret_names) if name in environment),
        *(key.value for key in keyring.saved),
        *((read_text(path) or "").strip() for path in (loaded.home.daemon_token, loaded.home.mcp_token)),
        *(
            value.strip().rpartition(" ")[2]  # without a scheme such as "Bearer"
            for entry in keyring.registry.entries.values()
            for header, value in entry.headers.items()
            if names_secret(header)
        ),
    ]
    copies = {key for key in keys if len(key) >= SHORTEST_KEY}
    shared = {
        os.fsencode(name): os.fsencode(value)
        for name, value in environment.items()
        if (name not in secret_names and value not in copies) or name in settings.environment.pass_through
    }
    patterns = tuple(item if isinstance(item, str) else item.pattern for item in settings.safety.redact_patterns)
    known = tuple(key for key in dict.fromkeys(keys) if key and key.isprintable())
    network = {name: text for name in NETWORK_VARIABLES if (text := environment.get(name)) and text.isprintable()}
    return Grant(
        environment=shared,
        credentials=credentials,
        provider_keys=known,
        redact_patterns=patterns,
        tool_keys=tool_keys,
        webhook=Webhook(url=settings.notify.url, variables=network) if settings.notify.url else None,
    )
