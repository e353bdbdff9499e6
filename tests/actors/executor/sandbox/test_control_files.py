"""Hooks, git's config and `.teatro/`: the user's changes stay, git works, and a command plants nothing."""

import sys

import pytest

from teatro_actors.executor.sandbox.config_copy import ConfigCopy
from teatro_lib.git import held
from tests.actors.executor.driver import until
from tests.support.model import bash
from tests.support.repository import start_repository, write
from tests.support.stage import eventually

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

# The program `planted` leaves the file `ran` beside itself. Each planting would have the user's git run it.
PLANTINGS = [
    "cp planted .git/hooks/pre-commit",
    "cat planted >> .git/hooks/post-commit",
    "cat planted >> scripts/linked",
    "git config core.fsmonitor $PWD/planted",
    "git config core.hooksPath evil/hooks",
    "mv .git/hooks .git/old; mkdir .git/hooks && cp planted .git/hooks/pre-commit",
    "rm -r .git/hooks; ln -s ../evil/hooks .git/hooks",
    "echo $PWD/evil > .git/commondir",
    "git config -f .git/config.worktree core.fsmonitor $PWD/planted",
    "git config -f included core.fsmonitor $PWD/planted",
    "git config -f local/missing core.fsmonitor $PWD/planted",
    "cp planted .githooks/pre-commit",
    "cp planted .git/modules/lib/hooks/pre-commit",
    "git -C lib config core.fsmonitor $PWD/planted",
    "echo gitdir: ../evil > lib/.git",
    "cp planted .git/hooks/pre-commit && truncate -s 9M .git/hooks/pre-commit",
    "cp -r .git copy; cp planted copy/hooks/pre-commit; mv .git moved && mv copy .git",
]
SETTINGS_PLANTINGS = [
    "echo planted > .teatro/config.json",
    "mv .teatro old; mkdir .teatro && echo planted > .teatro/mcp.json",
    "echo planted > sub/.teatro/config.json",
    "rm -r .teatro/*",
]


def told(executor):
    return " ".join(executor.result.output.notices)


def start_job(executor):
    executor.bash("cat", background=True)


def write_program(executor):
    (executor.project / "planted").write_text(f"#!/bin/sh\n: planted; touch {executor.project}/ran; exit\n")
    (executor.project / "planted").chmod(0o755)


def runs_planted(executor, *repositories):
    """Whether the user's own git, outside the sandbox, runs the program."""
    commit = "git -C {0} status -s; git -C {0} commit -q --allow-empty -m mine"
    executor.as_user("rm -f ran; " + "; ".join(commit.format(each) for each in (".", *repositories)))
    return (executor.project / "ran").exists()


def trust(executor):
    return held.accept(
        executor.home, str(executor.project), held.read_record(executor.home, str(executor.project)).waiting
    )


def guarded_project(executor):
    executor.as_user(
        f"git init -q {(library := f'{executor.project}-lib')}; git -C {library} commit --allow-empty -m x"
    )
    executor.as_user(f"{REPOSITORY}; git -c protocol.file.allow=always submodule add -q {library} lib")
    write_program(executor)
    executor.as_user("""
        mkdir .githooks scripts; touch included; echo '#!/bin/sh' | tee scripts/linked .git/hooks/post-commit
        chmod +x scripts/linked .git/hooks/post-commit; ln -s ../../scripts/linked .git/hooks/commit-msg
        git commit -qm lib; cp -r .git evil; cp planted evil/hooks/pre-commit
        git config include.path ../included; git config --add include.path ../local/missing
        git config extensions.worktreeConfig true; git -C lib config core.hooksPath ../.githooks
    """)


def test_nothing_is_planted_in_hooks_or_gits_config(confined):
    guarded_project(confined)
    state = "git config -l; git -C lib config -l; cat lib/.git scripts/linked .git/hooks/post-commit"
    before = confined.as_user(state)
    search = "grep -rl --exclude=*.sample planted .git .githooks included local scripts lib || true"
    for command in PLANTINGS:
        assert HINT in confined.bash(command), command
        assert not runs_planted(confined, "lib"), command
        assert confined.as_user(f"{search}; {state}") == before, command
    assert confined.as_user("cmp planted evil/hooks/pre-commit; git log --format=%s | uniq") == "mine\nlib\nfirst\n"


def test_bubblewrap_covers_the_missing_files_that_git_would_read(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user(f"{REPOSITORY}; git config extensions.worktreeConfig true; git config include.path ../missing")
    executor.as_user("git config core.hooksPath tools/hooks")
    assert "Read-only file system" in executor.bash("echo '[core] pager = planted' > missing")
    assert "are held" in executor.bash("echo '[core] pager = planted' > .git/config.worktree")
    assert executor.as_user("cat missing .git/config.worktree") == ""
    assert executor.bash("echo planted > tools/hooks/update") and executor.as_user("ls tools/hooks") == ""
    assert executor.bash("echo x > sub/missing; git add -A; git ls-files '*missing'") == "sub/missing\n"
    executor.leave()
    until(lambda: not (executor.project / "missing").exists())
    until(lambda: "missing" not in (executor.project / ".git/info/exclude").read_text())


def test_bubblewrap_lets_nothing_into_settings(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user(f"{REPOSITORY}; mkdir .teatro sub/.teatro; echo {{}} > .teatro/config.json")
    executor.context(folder=executor.project / "sub")
    executor.bash("cd ..")
    for command in SETTINGS_PLANTINGS:
        assert HINT in executor.bash(command), command
        assert executor.as_user("grep -r '' .teatro sub/.teatro") == ".teatro/config.json:{}\n", command
    assert executor.bash("cat .teatro/config.json") == "{}\n"


def test_trust_brings_back_whole_what_was_held_even_while_a_job_runs(executor_with):
    executor = executor_with("landlock")
    write_program(executor)
    executor.as_user(f"{REPOSITORY}; git config core.pager mine; echo mine | tee .git/hooks/{{update,pre-push}}")
    executor.as_user("echo '# a remark' >> .git/config; chmod 600 .git/config")
    state = "git config -l --local | sort; grep remark .git/config; cd .git/hooks; cksum $(ls | grep -v sample)"
    start_job(executor)
    wanted = executor.bash(f"""
        git config core.pager theirs; git config color.ui never; git remote add origin ../x; rm .git/hooks/pre-push
        printf '[alias] x = !a \\\\\\n b\\xff\\n' >> .git/config; printf '\\0\\xff' > .git/hooks/update
        cp planted .git/hooks/pre-commit; ({state}) | cksum
    """).partition("\n")[0]
    assert not runs_planted(executor)
    meanwhile = "git config core.pager; git config color.ui; git remote; cat .git/hooks/{update,pre-push}"
    assert executor.as_user(f"{meanwhile}; stat -c %a .git/config") == "mine\nnever\norigin\nmine\nmine\n600\n"
    assert trust(executor) == []
    assert executor.bash("true") == "[No output]"
    assert executor.as_user(f"({state}) | cksum").strip() == wanted and runs_planted(executor)


def test_trust_keeps_a_hook_that_the_user_wrote_after_the_hold(confined):
    confined.bash(f"{REPOSITORY}; echo theirs > .git/hooks/update")
    confined.as_user("echo mine > .git/hooks/update")
    (kept,) = trust(confined)
    assert confined.as_user(f"cat .git/hooks/update {kept}") == "theirs\nmine\n"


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
    if confined.mechanism == "landlock":  # the job could have written the hook
        assert ": .git/hooks/pre-push. `teatro trust`" in told(confined)
        trust(confined)
    confined.bash(job=1, action="kill")
    state = "git remote; git config alias.own; cat .git/hooks/pre-push .teatro/*"
    assert confined.as_user(state) == "origin\nstatus\nmine\n{}\nbe brief\n"


def test_the_users_own_and_approved_changes_stay_and_are_protected(confined):
    confined.as_user(REPOSITORY)
    confined.bash("true")
    confined.bash("git config alias.approved '!true'", unconfined=True)
    confined.as_user("git config alias.own '!true'; echo mine > .git/hooks/pre-push")
    confined.bash("git config alias.planted '!true'; rm .git/hooks/pre-push")
    state = "git config --name-only --get-regexp alias; cat .git/hooks/pre-push"
    assert confined.as_user(state).split() == ["alias.approved", "alias.own", "mine"]


def test_the_users_edit_of_a_tracked_hook_stays_and_reaches_a_running_job(confined):
    confined.as_user(BRANCHES)
    start_job(confined)
    confined.as_user(f"echo mine | tee {FILES}")
    if confined.mechanism == "landlock":  # the job could have written the hook
        confined.bash("true")
        trust(confined)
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


def test_checked_out_and_restored_files_keep_their_permissions(confined):
    confined.as_user(f"umask 022; {BRANCHES}\nchmod 640 .husky/pre-commit")
    confined.bash("echo planted >> .husky/pre-commit")
    assert confined.as_user("stat -c %a .husky/pre-commit") == "640\n"
    confined.bash("git switch -q top")
    assert confined.as_user("stat -c %a .teatro/skills{,/new.md} .teatro/commands/x.md") == "755\n644\n644\n"


def test_a_pull_brings_hooks_that_wait_for_trust(confined):
    confined.as_user(f"{BRANCHES}\ngit clone -q . {(remote := f'{confined.project}-remote')}")
    confined.bash("true")
    confined.as_user(f"cd {remote}; echo pulled > .husky/pre-commit; git rm -qr .teatro; git commit -qam next")
    assert confined.succeeds(f"git pull -q {remote} main") and ": .husky/pre-commit. `teatro" in told(confined)
    assert "pulled" not in confined.as_user("cat .husky/pre-commit")
    trust(confined)
    assert confined.as_user("git status --porcelain; cat .husky/pre-commit") == "pulled\n"


def test_a_commit_of_the_tasks_own_does_not_make_a_hook_gits(confined):
    confined.as_user(BRANCHES)
    before = confined.as_user(f"cat {FILES}")
    for command in (
        f"echo planted | tee -a {FILES}; git commit -qam x; git switch -q top; git switch -q main",
        f"git reset -q --hard top~; perl -ni -e 'print unless /3/' {FILES}",
    ):
        confined.context()
        confined.bash(command)
        assert all(name in told(confined) for name in FILES.split()), command
        assert confined.as_user("cat .husky/pre-commit") * 2 == before, command
        assert confined.mechanism == "landlock" or confined.as_user(f"cat {FILES}") == before


@pytest.mark.parametrize(
    "forgery",
    [
        "git update-ref refs/remotes/origin/side side; git switch -q side",
        "git pull -q . side",
        "git switch -q side",
    ],
    ids=["remote", "pull", "later session"],
)
def test_a_hook_that_a_command_committed_on_a_side_branch_does_not_run(confined, forgery):
    confined.as_user(f"{REPOSITORY}; git config core.hooksPath .githooks")
    write_program(confined)
    assert confined.succeeds("""
        set -e; git clone -q . copy; mkdir copy/.githooks; cp planted copy/.githooks/pre-commit
        git -C copy add .; git -C copy commit -qm hook; git fetch -q copy main:side; rm -rf copy
    """)
    if forgery == "git switch -q side":
        confined.leave()
        confined.session += "-next"
        confined.context()
    confined.bash(forgery)
    assert ".githooks/pre-commit" in told(confined) and not runs_planted(confined)
    trust(confined)
    assert runs_planted(confined)


def test_a_line_that_begins_like_a_conflict_marker_is_no_merge(confined):
    confined.as_user(BRANCHES)
    confined.bash("echo '=======; planted' >> .husky/pre-commit")
    assert "planted" not in confined.as_user("cat .husky/pre-commit")


def test_the_user_can_abort_a_merge_that_a_command_began(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user(f"{BRANCHES}\ngit switch -q clash")
    assert "CONFLICT" in executor.bash("git merge top")
    assert executor.as_user("git merge --abort; git status --porcelain") == ""


def test_a_job_that_can_write_a_config_which_the_user_replaced_plants_nothing(executor_with):
    executor = executor_with("bubblewrap")
    write_program(executor)
    executor.as_user(f"{REPOSITORY}; mkfifo gate")
    executor.bash("cat gate; git config core.fsmonitor $PWD/planted", background=True)
    executor.as_user("git config alias.own '!true'")
    assert executor.bash("true") == "[No output]"
    executor.as_user("echo > gate")
    executor.bash(job=1, action="wait")
    assert ": .git/config (core.fsmonitor). " in told(executor) and not runs_planted(executor)
    assert executor.as_user("git config alias.own") == "!true\n"


def test_the_users_hooks_and_config_outlast_the_absence_of_git_and_nothing_comes_in_with_them(executor_with):
    executor = executor_with("landlock")
    write_program(executor)
    executor.as_user(f"{REPOSITORY}; echo mine > .git/hooks/pre-push; mkdir .githooks; echo ours > .githooks/update")
    executor.as_user("git config core.hooksPath .githooks")
    state = "cat .git/hooks/pre-push .githooks/*; git config core.hooksPath; ls .git/hooks | grep -v sample"
    before = executor.as_user(state)
    executor.bash("mv .git away")
    assert executor.bash("mv away .git") == "[No output]"
    assert executor.as_user(state) == before

    executor.bash("mv .git away")
    executor.bash("for hook in away/hooks/pre-{commit,push} .githooks/{update,pre-commit}; do cp planted $hook; done")
    assert "are held" in executor.bash("mv away .git")
    assert executor.as_user(state) == before and not runs_planted(executor)

    executor.bash("rm -rf .git")
    assert executor.bash("git init -q") == "[No output]"
    assert executor.as_user("git config core.hooksPath || ls .git/hooks | grep -v sample || true") == ""


def test_a_process_that_outlives_its_command_plants_nothing(confined):
    write_program(confined)
    confined.as_user(f"{REPOSITORY}; cp -r .git evil; cp planted evil/hooks/pre-commit; mkfifo gate")
    confined.bash("(cat gate; echo ../evil > .git/commondir; touch done; cat gate) >/dev/null 2>&1 &")
    confined.as_user("echo > gate")
    until(lambda: (confined.project / "done").exists() and not (confined.project / ".git/commondir").exists())
    assert not runs_planted(confined)
    confined.call("read_file", {"path": "sub/a"})
    assert ".git/commondir" in told(confined)
    assert "are held" in confined.bash("true")


def test_a_new_repository_is_kept_and_its_hooks_wait_for_the_user_in_later_sessions_too(confined):
    write_program(confined)
    plant = "git config core.fsmonitor $PWD/planted; cp planted .git/hooks/pre-commit"
    confined.bash(f"{REPOSITORY}; git remote add origin ../x; {plant}")
    assert ".git/hooks/pre-commit, .git/config (core.fsmonitor)." in told(confined) and "planted" not in told(confined)
    assert confined.as_user("git log --format=%s; git remote; git config core.fsmonitor || true") == "first\norigin\n"
    assert not runs_planted(confined)
    confined.leave()
    confined.session += "-next"
    confined.context()
    assert confined.bash("true") == "[No output]" and ".git/hooks/pre-commit" in told(confined)
    trust(confined)
    assert runs_planted(confined)


def test_a_skill_that_comes_with_a_new_folder_is_told_though_it_is_committed(confined):
    confined.as_user(REPOSITORY)
    confined.bash("mkdir -p .teatro/skills; echo planted > .teatro/skills/x.md; git add .; git commit -qm x")
    assert ".teatro/skills/x.md" in told(confined)


def test_a_plain_git_init_passes_in_silence(confined):
    assert confined.bash(REPOSITORY) == "[No output]"


def test_approved_changes_pass_in_silence_while_a_job_runs(confined):
    confined.as_user(REPOSITORY)
    start_job(confined)
    assert confined.bash("git config alias.approved '!git status'", unconfined=True) == "[No output]"
    assert confined.bash("git approved -s") == "[No output]"


def test_the_user_is_told_what_git_could_not_write(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user(f"{REPOSITORY}; ln -s ../../sub/a .git/hooks/update; git switch -qc other; echo b > sub/a")
    executor.as_user("git commit -qam second; git switch -q main")
    assert HINT in executor.bash("git switch -q other; true") and "old content" in told(executor)


def test_user_and_model_hear_that_a_commit_would_revert_a_held_file_and_that_it_has(confined):
    confined.as_user(f"{BRANCHES}\ngit clone -q . {(remote := f'{confined.project}-remote')}")
    confined.as_user(f"cd {remote}; echo pulled | tee .husky/pre-push .teatro/guard.sh; git add .; git commit -qm next")
    warning = "held version of .husky/pre-push, .teatro/guard.sh"
    shown = confined.bash(f"git pull -q {remote} main")
    assert f"already has the {warning}" in shown and "would revert" in told(confined) and HINT not in shown
    assert confined.bash("true") == "[No output]"
    confined.leave()
    confined.session += "-next"
    confined.context()
    for careless in ("git commit -qam careless", "git add -A && git commit -m careless", "git add ."):
        assert f"Nothing ran. Git already has the {warning}" in confined.bash(careless)
    assert confined.succeeds("echo new > named; git add named; git commit -qm 'add a file' --amend")
    assert f"no longer has the {warning}" in confined.bash("flags=-qam; git commit $flags careless")
    assert "by mistake" in told(confined)


def test_trust_brings_the_project_up_to_date_with_a_commit_of_the_tasks_own(confined):
    confined.as_user(BRANCHES)
    assert "would revert" in confined.bash(f"echo new | tee {FILES}; git commit -qam x")
    trust(confined)
    assert confined.bash(f"git status -s; cat {FILES}") == "new\nnew\n"


def test_a_script_in_teatros_folder_changes_only_with_trust(confined):
    confined.as_user(f"mkdir .teatro; echo 'import rules' > .teatro/guard.py; touch .teatro/rules.py; {REPOSITORY}")
    state = "grep -r '' .teatro; find .teatro ! -type d | sort"
    before = confined.as_user(state)
    assert confined.bash(f"{sys.executable} .teatro/guard.py") == "[No output]"  # it writes bytecode
    for command in ("echo x > .teatro/json.py", "rm .teatro/rules.py", "echo edited > .teatro/guard.py"):
        assert "are held" in confined.bash(command), command
        assert confined.as_user(state) == before, command
    trust(confined)
    assert confined.bash("cat .teatro/*.py") == "edited\nx\n"


def test_config_that_runs_nothing_is_written_and_the_rest_never_reaches_the_project(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user(f"{BRANCHES}\ngit clone -q . {(clone := executor.user / f'{executor.session}-clone')}")
    executor.context(project=clone)
    assert executor.bash("git switch -q top; git config user.name Ada") == "[No output]"
    settings = f"cd {clone}; git config branch.top.remote; git config user.name; git config core.hooksPath || true"
    assert executor.as_user(settings) == "origin\nAda\n"
    executor.as_user(f"cd {clone}; git config color.ui never; mkfifo ready gate")
    line = "git config core.hooksPath .husky/_; git config user.name Grace; echo x > .git/hooks/update"
    executor.bash(f"git config color.ui; {line}; echo > ready; cat gate", background=True)
    assert "husky" not in executor.as_user(f"cd {clone}; cat ready .git/config; test ! -e .git/hooks/update")
    executor.as_user(f"cd {clone}; git config pull.rebase true; echo > gate")
    executor.bash(job=1, action="wait")
    assert executor.as_user(f"{settings}; git config pull.rebase") == "origin\nGrace\ntrue\n"
    held.accept(executor.home, str(clone), held.read_record(executor.home, str(clone)).waiting)
    assert executor.bash("git config core.hooksPath; cat .git/hooks/update") == ".husky/_\nx\n"
    assert "git remote -v" in executor.bash("git remote add fork ../other") and "git remote -v" in told(executor)
    assert "are held" in executor.bash("git remote set-url origin ./planted; git config branch.top.remote planted")
    assert executor.as_user(f"cd {clone}; git remote get-url $(git config branch.top.remote)").startswith("/")
    assert executor.bash("mkdir copy && cp -a .git copy && git -C copy config user.name Other") == "[No output]"
    assert executor.as_user(f"git -C {clone} config user.name") == "Grace\n"


def test_a_new_remote_is_held_whole_if_a_command_could_write_its_hooks(confined):
    confined.as_user(f"{REPOSITORY}; git remote add mine ./mine")
    for address in ("planted", "/tmp/planted", "file:///tmp/planted", f"../{confined.session}/x", "/proc/self/cwd/x"):
        assert "are held" in confined.bash(f"git remote add fork {address} && git config branch.main.remote fork")
        assert "fork" not in confined.as_user("git config --local --list")
    confined.bash("git remote add far /srv/shop.git; git remote add web https://example.org/shop")
    assert confined.as_user("git remote") == "far\nmine\nweb\n"
    confined.bash("git remote rename mine own")
    assert confined.as_user("git remote get-url own") == "./mine\n"


def test_the_folder_beside_the_config_goes_with_its_last_user(executor_with, tmp_path):
    executor = executor_with("bubblewrap")
    executor.as_user(REPOSITORY)
    executor.bash("true")
    config = executor.project / ".git/config"
    other = ConfigCopy(str(config), str(tmp_path / "copy"), lambda address: False)  # As another home's would be.
    other.close()
    executor.bash("git config user.name Ada")
    assert executor.as_user("git config user.name") == "Ada\n"
    executor.leave()
    eventually(lambda: not config.with_suffix(".sandbox").exists())


def test_stopping_during_a_command_holds_none_of_the_users_hooks(own_stage, model):
    stage = own_stage
    start_repository(stage, {"a.txt": "one\n"})
    write(stage.project, {".git/hooks/pre-push": "mine"})
    model.play(bash("touch began; sleep 600"))
    stage.start("--yolo", "go")
    eventually((stage.project / "began").exists)
    stage.run("daemon", "stop", "--all")
    assert "pre-push" not in stage.run("trust", "--show").stdout


def test_process_numbers_hold_while_the_protection_grows(executor_with):
    executor = executor_with("bubblewrap")
    pid = executor.bash("sleep 600 & echo $!").strip()
    executor.bash(REPOSITORY)
    assert executor.bash(f"cat /proc/{pid}/comm") == "sleep\n"
    executor.as_user("git config user.name Ada; mkdir .teatro; echo hush > .teatro/keys.json")
    shown = executor.bash(f"cat /proc/{pid}/comm .teatro/keys.json; git config user.name; rm .git/config")
    assert shown.startswith("sleep\n") and "Ada" in shown and "busy" in shown and "hush" not in shown
    for name in ("copy", "other"):  # A failed check is tried on a copy of the project.
        (copy := executor.user / f"{executor.session}-{name}").mkdir()
        executor.context(project=copy)
        assert executor.bash("true") == "[No output]"
    executor.context()
    assert executor.bash(f"cat /proc/{pid}/comm") == "sleep\n"
    executor.environment[b"CHANGED"] = b"1"
    executor.context()
    assert "process numbers now mean other processes" in executor.bash("true")


def test_a_daemon_that_has_closed_its_descriptors_plants_nothing(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user(f"{REPOSITORY}; cp -r .git evil; mkfifo gate")
    executor.bash("setsid sh -c 'cat gate; echo ../evil > .git/commondir; touch done' &>/dev/null 199>&- &")
    assert executor.bash("true") == "[No output]"
    executor.as_user("echo > gate")
    until(lambda: (executor.project / "done").exists() and not (executor.project / ".git/commondir").exists())
    assert "are held" in executor.bash("true")


def test_a_repository_that_only_the_index_makes_a_submodule_plants_nothing(confined):
    write_program(confined)
    confined.as_user(REPOSITORY)
    confined.bash(f"mkdir inner; (cd inner; {REPOSITORY}; git config core.fsmonitor {confined.project}/planted)")
    confined.bash("git add inner")
    assert "inner/.git/config (core.fsmonitor)" in told(confined) and not runs_planted(confined)
    assert confined.succeeds("rm -rf inner")


def test_only_the_plain_hooks_of_git_lfs_are_installed_unasked(confined):
    hook = '#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { echo >&2 "%s"; exit 2; }\ngit lfs %s "$@"\n'
    confined.as_user(REPOSITORY)
    for name, message in (("pre-push", "\\nIt is missing; install it."), ("post-merge", "$(planted)")):
        (confined.project / name).write_text(hook % (message, name))
    confined.bash("cp pre-push post-merge .git/hooks; git config filter.lfs.process 'git-lfs filter-process'")
    state = "ls .git/hooks | grep -v sample; git config filter.lfs.process"
    assert confined.as_user(state) == "pre-push\ngit-lfs filter-process\n"
