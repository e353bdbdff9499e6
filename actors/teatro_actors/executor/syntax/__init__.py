"""What a file defines, and where its syntax is broken. No language server is needed.

These functions block for up to a few seconds, so call them in a thread. They take a file's raw bytes.
"""

from teatro_actors.executor.syntax.errors import Problem, new_syntax_errors, syntax_errors
from teatro_actors.executor.syntax.languages import language_of
from teatro_actors.executor.syntax.outline import Definition, definitions

__all__ = ["Definition", "Problem", "definitions", "language_of", "new_syntax_errors", "syntax_errors"]
