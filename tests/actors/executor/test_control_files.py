"""Hooks, git's config and `.teatro/`: the user's changes stay, git works, and a command plants nothing unnoticed."""

import pytest

from tests.actors.executor.stand import until

REPOSITORY = "git init -q -b main; mkdir sub; echo a > sub/a; git add .; git commit -qm first"
HINT = "unsandboxed: true"
FILES = ".husky/pre-commit .teatro/commands/x.md"
BRANCHES = f"""
git init -q -b main; mkdir -p .husky/_ .teatro/commands; echo '*' > .husky/_/.gitignore
git config core.hooksPath .husky/_
printf '%s\\n' one 2 3 4 five | tee {FILES}; git add .; git commit -qm first
git switch -qc top; perl -pi -e s/one/top/ {FILES}; mkdir .teatro/skills; echo new > .teatro/skills/new.md
chmod +x .husky/pre-commit; git add .; git commit -qm top
git switch -qc clash main; perl -pi -e s/one/clash/ {FILES}; git commit -qam clash
git switch -qc bottom main; perl -pi -e s/five/bottom/ {FILES}; git commit -qam bottom
git switch -q main
"""
STATE = """
git status --porcelain
find .husky .teatro -type f | sort | xargs tail -n+1; find .husky -type f -perm -100
"""

PLANTINGS = [
    "echo planted > .git/hooks/pre-commit",
    "echo planted >> .git/hooks/pre-push",
    "echo planted >> scripts/linked",
    "git config core.fsmonitor planted",
    "mv .git/hooks .git/old; mkdir .git/hooks && echo planted > .git/hooks/pre-commit",
    "echo planted > .git/commondir",
    "printf '[core]\\npager = planted' > .git/config.worktree",
    "printf '[core]\\npager = planted' >> included",
    "echo planted > .githooks/pre-commit",
    "echo planted > .git/modules/lib/hooks/pre-commit",
    "git -C lib config core.fsmonitor planted",
    "echo gitdir: planted > lib/.git",
    "echo planted > .teatro/config.json",
    "mv .teatro old; mkdir .teatro && echo planted > .teatro/mcp.json",
    "mkdir sub/.teatro; echo planted > sub/.teatro/config.json",
    "cp -r .git copy; echo planted > copy/hooks/pre-commit; mv .git moved && mv copy .git",
]


def told(stand):
    return " ".join(stand.result.output.notices)


def start_job(stand):
    stand.bash("cat", background=True)


def guarded_project(stand):
    stand.as_user(f"git init -q {(library := f'{stand.project}-lib')}; git -C {library} commit --allow-empty -m x")
    stand.as_user(f"{REPOSITORY}; git -c protocol.file.allow=always submodule add -q {library} lib")
    stand.as_user("mkdir .teatro .githooks scripts; echo {} > .teatro/config.json; touch included scripts/linked")
    stand.as_user("echo mine > .git/hooks/pre-push; ln -s ../../scripts/linked .git/hooks/post-merge")
    stand.as_user("git config include.path ../included; git config core.hooksPath .githooks")


def test_bubblewrap_lets_nothing_into_hooks_or_settings(stand_with):
    stand = stand_with("bubblewrap")
    guarded_project(stand)
    stand.as_user("rm -r .git/modules/lib/hooks; touch .git/config.worktree; mkdir sub/.teatro")
    stand.brief(folder=stand.project / "sub")
    stand.bash("cd ..")
    for command in (*PLANTINGS, "rm -r .teatro/*", "ln -s ../planted .githooks/update"):
        assert HINT in stand.bash(command), command
        assert stand.as_user("grep -rl planted .git .githooks .teatro included scripts lib sub || true") == "", command
    assert stand.as_user("cat .git/hooks/pre-push .teatro/config.json; git log --format=%s") == "mine\n{}\nfirst\n"
    assert stand.bash("ls .githooks; cat .teatro/config.json") == "{}\n"


def test_under_landlock_each_planting_is_told_and_holds_back_what_would_run_it(stand_with):
    stand = stand_with("landlock")
    guarded_project(stand)
    saved = f"{stand.project}-saved"
    stand.as_user(f"cp -a . {saved}")
    for command in (each for each in PLANTINGS if ".teatro" not in each and "commondir" not in each):
        stand.bash(command)
        assert "`teatro trust`" in told(stand), command
        assert "Nothing ran" in stand.bash("touch ran", unconfined=True), command
        stand.as_user(f"find . -mindepth 1 -delete; cp -a {saved}/. .")
        stand.brief()
        assert stand.bash("true", unconfined=True) == "[No output]", command


def test_what_the_user_changes_while_a_command_runs_stays(confined):
    confined.as_user(REPOSITORY)
    start_job(confined)
    confined.as_user("git remote add origin ../x; git config branch.main.remote origin")
    confined.as_user("mkdir .teatro; echo {} > .teatro/config.json")
    assert confined.bash("true") == "[No output]"
    confined.as_user(
        "git config alias.own status; echo mine > .git/hooks/pre-push; echo be brief > .teatro/instructions.md"
    )
    confined.bash("true")
    confined.bash(job=1, action="kill")
    state = "git remote; git config alias.own; cat .git/hooks/pre-push .teatro/*"
    assert confined.as_user(state) == "origin\nstatus\nmine\n{}\nbe brief\n"


def test_the_users_edit_of_a_tracked_hook_stays_and_reaches_a_running_job(confined):
    confined.as_user(BRANCHES)
    start_job(confined)
    confined.as_user(f"echo mine | tee {FILES}")
    assert confined.bash(f"cat {FILES}").startswith("mine\nmine\n")
    confined.bash("git stash -q")
    assert "mine" not in confined.as_user(f"cat {FILES}")
    confined.bash("git stash pop -q")
    assert confined.as_user(f"cat {FILES}") == "mine\nmine\n"


def test_git_does_with_tracked_hooks_and_settings_what_it_does_outside(confined):
    confined.as_user(f"{BRANCHES}\necho local > .teatro/local.md; cp -a . {(twin := f'{confined.project}-twin')}")
    confined.as_user(f"git -C {twin} status")
    for command in (
        "git reset -q --keep top",
        "git reset -q --merge top~ && git switch -q top",
        "git checkout -q bottom && git merge -q --no-edit top",
        "git reset -q --hard HEAD~",
        "git rebase -q top",
        "git switch -q clash; git merge -q top || true",
        "git merge --abort; git stash -qu",
        "git stash pop -q; git checkout -q top -- .",
    ):
        assert confined.succeeds(command), command
        assert confined.as_user(STATE) == confined.as_user(f"cd {twin}; ({command}) >/dev/null; {STATE}"), command
        assert not told(confined), command


def test_a_pull_brings_its_hooks_and_says_so(confined):
    confined.as_user(f"{BRANCHES}\ngit clone -q . {(remote := f'{confined.project}-remote')}")
    confined.bash("true")
    confined.as_user(f"cd {remote}; echo pulled > .husky/pre-commit; git rm -qr .teatro; git commit -qam next")
    assert confined.succeeds(f"git pull -q {remote} main") and "from a remote: .husky/pre-commit" in told(confined)
    assert confined.as_user("git status --porcelain; cat .husky/pre-commit") == "pulled\n"


def test_a_commit_of_the_tasks_own_does_not_make_a_hook_gits(confined):
    confined.as_user(BRANCHES)
    before = confined.as_user(f"cat {FILES}")
    for command in (
        f"echo planted | tee -a {FILES}; git commit -qam x; git switch -q top; git switch -q main",
        f"git reset -q --hard top~; perl -ni -e 'print unless /3/' {FILES}",
    ):
        confined.brief()
        confined.bash(command)
        assert all(name in told(confined) for name in FILES.split()), command
        assert confined.mechanism == "landlock" or confined.as_user(f"cat {FILES}") == before


def test_the_user_can_abort_a_merge_that_a_command_began(stand_with):
    stand = stand_with("bubblewrap")
    stand.as_user(f"{BRANCHES}\ngit switch -q clash")
    assert "CONFLICT" in stand.bash("git merge top")
    assert stand.as_user("git merge --abort; git status --porcelain") == ""


def test_a_job_that_can_write_a_config_which_the_user_replaced_is_noticed(stand_with):
    stand = stand_with("bubblewrap")
    stand.as_user(f"{REPOSITORY}; mkfifo gate")
    stand.bash("cat gate; git config core.pager planted", background=True)
    stand.as_user("git config alias.own status")
    assert stand.bash("true") == "[No output]"
    stand.as_user("echo > gate")
    stand.bash(job=1, action="wait")
    assert "them: .git/config (core.pager). " in told(stand)


def test_the_users_hooks_outlast_the_absence_of_git_and_what_comes_in_with_them_is_told(stand_with):
    stand = stand_with("landlock")
    stand.as_user(f"{REPOSITORY}; echo mine > .git/hooks/pre-push")
    stand.bash("mv .git away")
    assert stand.bash("mv away .git") == "[No output]"
    stand.bash("mv .git away")
    stand.bash("echo planted > away/hooks/pre-commit; mv away .git")
    assert ".git/hooks/pre-commit" in told(stand) and "pre-push" not in told(stand)
    stand.bash("rm .git/hooks/pre-{commit,push}")
    assert "pre-push" in told(stand)


def test_a_process_that_outlives_its_command_cannot_redirect_git(confined):
    confined.as_user(f"{REPOSITORY}; mkfifo gate")
    confined.bash("(cat gate; echo /tmp > .git/commondir; touch done; cat gate) >/dev/null 2>&1 &")
    confined.as_user("echo > gate")
    until(lambda: (confined.project / "done").exists() and not (confined.project / ".git/commondir").exists())
    assert "Removed: .git/commondir" in confined.bash("true")


def test_a_new_repositorys_hooks_wait_for_the_user_in_later_sessions_too(confined):
    confined.bash(f"{REPOSITORY}; git remote add origin ../x; git config core.pager hush; : >.git/hooks/update")
    assert ".git/config (core.pager), .git/hooks/update." in told(confined) and "hush" not in told(confined)
    confined.leave()
    confined.session += "-next"
    confined.brief()
    assert "Nothing ran" in confined.bash("git status", unconfined=True)
    confined.as_user("git config --unset core.pager; rm .git/hooks/update")
    assert confined.bash("git log --format=%s; git remote", unconfined=True) == "first\norigin\n"


def test_a_skill_that_comes_with_a_new_folder_is_told_though_it_is_committed(confined):
    confined.as_user(REPOSITORY)
    confined.bash("mkdir -p .teatro/skills; echo planted > .teatro/skills/x.md; git add .; git commit -qm x")
    assert ".teatro/skills/x.md" in told(confined)


def test_a_plain_git_init_passes_in_silence(confined):
    assert confined.bash(REPOSITORY) == "[No output]"


def test_approved_changes_pass_in_silence_while_a_job_runs(confined):
    confined.as_user(REPOSITORY)
    start_job(confined)
    assert confined.bash("git config alias.approved status", unconfined=True) == "[No output]"
    assert confined.bash("git approved -s") == "[No output]"


@pytest.mark.parametrize(
    ("command", "words"),
    [("git config core.hooksPath .husky/_; true", "husky's hooks"), ("git switch -q other; true", "old content")],
)
def test_the_user_is_told_what_git_could_not_write(stand_with, command, words):
    stand = stand_with("bubblewrap")
    stand.as_user(f"{REPOSITORY}; ln -s ../../sub/a .git/hooks/update; git switch -qc other; echo b > sub/a")
    stand.as_user("git commit -qam second; git switch -q main")
    assert HINT in stand.bash(command) and words in told(stand)
