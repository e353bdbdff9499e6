"""What a file defines, and where its syntax is broken. No language server is needed.

These functions block for up to a few seconds, so call them in a thread. They take UTF-8, as `readable` gives it.
"""

from teatro_actors.executor.syntax.errors import Problem, syntax_errors
from teatro_actors.executor.syntax.languages import language_of
from teatro_actors.executor.syntax.outline import Definition, definitions

__all__ = ["Definition", "Problem", "definitions", "language_of", "syntax_errors"]
