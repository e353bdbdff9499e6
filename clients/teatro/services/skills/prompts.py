"""Goals that Teatro's own commands give the model."""

WRITE_AGENTS_MD = """\
Write AGENTS.md at the root of this project: what a capable engineer who is new here must know before changing anything.
It is sent with every task, so each line has to earn its place.

First learn the project. Read the README, the build and package files, the CI configuration, any contributing guide, \
other agents' instructions (CLAUDE.md, TEATRO.md, .cursor/rules, .github/copilot-instructions.md), the recent commit \
subjects, and a few central source files with their tests.

Then cover, where the project has them:
- What it is, in a sentence or two.
- The exact commands to set up, build, run, lint and test, including how to run one test.
- The layout and the main flow, as far as file names do not already tell.
- Conventions that no formatter enforces: errors, naming, tests, commits.
- Traps: generated files, things that must change together, slow or destructive commands.

State only what you saw in the files; never guess a command. Leave out general advice, lists of every file, and any \
secret. Aim for under 80 lines.

If AGENTS.md exists, edit it in place: keep what its authors wrote unless the code contradicts it, correct what is \
stale, and add what is missing. Change no other file. End by saying what you changed and what you could not confirm."""
