"""All that a protocol's author imports, for the entry point `teatro.protocols`. Teatro itself never loads this."""

from teatro_actors.gateway.failures import stream_error
from teatro_actors.gateway.protocols.base import Inputs, Reader, Wire
from teatro_actors.gateway.protocols.openai import ChatWire
from teatro_actors.gateway.reply import Reply
from teatro_core.messages.model import AssistantEntry, Credentials, Usage

__all__ = ["AssistantEntry", "ChatWire", "Credentials", "Inputs", "Reader", "Reply", "Usage", "Wire", "stream_error"]
