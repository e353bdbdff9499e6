"""Settles on a model when a task finds none."""

from collections.abc import Callable, Mapping
from typing import Any

from teatro.config import manage
from teatro.config.choice import AUTO, Chooser, NoKeyError, NoModelError
from teatro.config.keys import GENERAL_VARIABLE
from teatro.config.project import Project
from teatro.config.resolve import chooser_for
from teatro.services.health.servers import running_servers, served_models
from teatro.wizard.dialogue import Dialogue, open_dialogue
from teatro.wizard.model_setup import Wizard, ready_options
from teatro_lib.settings.edit import home_scope
from teatro_lib.settings.providers import BARE_ADDRESS


def settle(
    folder: str,
    environment: Mapping[str, str],
    overrides: Mapping[str, Any],
    ask: bool,
    notify: Callable[[str], None] | None,
) -> None:
    chooser = chooser_for(Project.at(folder, environment).home, folder, environment, overrides)
    try:
        chooser.require_key(chooser.choose())
    except NoKeyError as error:
        provider = chooser.registry.get(error.provider)
        dialogue = open_dialogue() if ask and provider.is_global else None
        if dialogue is None:
            raise
        dialogue.say(str(error))
        Wizard(dialogue, folder, environment).add_key(chooser.choose())
    except NoModelError:
        named = chooser.selection()[0]
        if named and (named.name == BARE_ADDRESS or not named.is_global):
            raise
        if not named and (overrides.get("api_key") or environment.get(GENERAL_VARIABLE, "").strip()):
            raise  # the key is meant for some other place, and the error says how to name it
        dialogue = open_dialogue() if ask else None
        if _use_what_is_ready(chooser, dialogue, notify or (lambda _: None)):
            return
        if dialogue is None:
            raise
        dialogue.say("No model is set up yet.")
        Wizard(dialogue, folder, environment).run(named)


def _use_what_is_ready(chooser: Chooser, dialogue: Dialogue | None, notify: Callable[[str], None]) -> bool:
    named, wanted = chooser.selection()
    scope, candidates = home_scope(chooser.loaded.home), () if named else chooser.candidates()
    if candidates and dialogue is None:
        return False
    found = {named.name: served_models(chooser, named)} if named else running_servers(chooser)
    if wanted and wanted != AUTO:
        found = {name: [wanted] for name, models in found.items() if {wanted, f"{wanted}:latest"} & {*models}}
    servers = {name: models for name, models in found.items() if models}
    options = ready_options(chooser, candidates, servers)
    if len(servers) == 1 and not candidates and (dialogue is None or len(options) == 1):
        name, models = servers.popitem()
        manage.save_model(scope, chooser.registry.get(name), models[0], {})  # which makes it the only candidate
        if len(models) > 1:
            notify(
                f"{name} serves {len(models)} models, and nobody is there to choose, so Teatro takes the first, "
                f"{models[0]}. Pass --model, or choose for good with `teatro setup`."
            )
        return True
    if not options:
        return False
    if dialogue is None:
        remedy = "Pass --provider NAME, or choose for good with `teatro setup`."
        raise NoModelError(f"Several model servers are running: {', '.join(servers)}. {remedy}")
    dialogue.say("Several models are ready. Teatro remembers your choice, and `teatro setup --no-chat` changes it.")
    name, model = dialogue.pick("Which one", options)
    provider = chooser.registry.get(name)
    if name in servers:
        manage.save_model(scope, provider, model, {})
    if not named:  # a provider that a flag names is for this run alone
        manage.choose_model(scope, provider, model)
    return True
