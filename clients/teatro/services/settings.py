"""Reads and changes settings."""

from collections.abc import Sequence

from teatro.services.caller import Caller
from teatro.services.edit import Edit
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings import config
from teatro_lib.settings.providers import Registry


def merged(caller: Caller) -> object:
    return config.merged_view(caller.warn_if_untrusted())


def rows(caller: Caller) -> list[config.SettingRow]:
    return config.setting_rows(caller.warn_if_untrusted())


def get(caller: Caller, key: str) -> object:
    return config.get_setting(caller.load(), key)


def save(caller: Caller, key: str, value: Sequence[str], *, project: bool = False, in_home: bool = False) -> Edit:
    scope = caller.scope(project, in_home)
    if key == "provider" and list(value) != ["null"]:
        Registry(caller.load()).get(value[0])
    path = config.set_setting(scope, key, list(value))
    try:
        notice = config.shadow_notice(caller.load(), scope, config.path_of(key))
    except UsageError as another_mistake:
        notice = str(another_mistake)
    if notice:
        caller.warn(notice)
    return Edit("set", key, path)


def unset(caller: Caller, key: str, *, project: bool = False, in_home: bool = False) -> Edit:
    return Edit("removed", key, config.unset_setting(caller.scope(project, in_home), key))
