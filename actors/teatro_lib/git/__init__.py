"""Git, as the executor, the gate and the clients all need it."""

# A git setting that could name a program is safe with one of these values.
HARMLESS_VALUES = ("true", "false", "git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process")
