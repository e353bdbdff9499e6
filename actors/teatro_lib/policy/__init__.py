"""The one policy gate, as pure functions. The kernel applies it to every call."""

EXIT_PLAN_TOOL = "exit_plan_mode"
# Ends a word that asks a host where git finds its repository from that folder. The second ends the answer.
GIT_ROOT, GIT_ROOT_FOUND = "/<git root sought>", "/<git root>"
# Starts a word that names what a command removes. The host then finds out whether undo could bring it back.
REMOVED = "<removed>"
