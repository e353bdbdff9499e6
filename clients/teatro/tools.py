"""All that a tool's author imports, for `tools=[function]` and for the entry point `teatro.tools`."""

from teatro_lib.toolkit.functions import ToolContext, read_only
from teatro_lib.toolkit.spec import PathArgument

__all__ = ["PathArgument", "ToolContext", "read_only"]
