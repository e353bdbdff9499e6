"""Describes a change to the settings, the rules or the keys. `render/views.py` puts it into words."""

from typing import Literal

from teatro_core.messages.base import Record

EditKind = Literal[
    "created",
    "existed",
    "set",
    "saved",
    "removed",
    "enabled",
    "disabled",
    "rule_added",
    "rules_removed",
    "rule_removed",
    "server_added",
    "program_added",
    "provider_chosen",
    "model_chosen",
    "window_learned",
    "key_saved",
    "key_bound",
    "key_removed",
    "no_key",
]


class Edit(Record, frozen=True):
    """`name` is what changed, and `path` its file. `value` is a rule's pattern, a key's origin or a model's window."""

    kind: EditKind
    name: str = ""
    path: str = ""
    value: str | int = ""
    rule: str = ""
