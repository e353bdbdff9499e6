"""What a confined command can and cannot do, with real git and real sockets."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from teatro_actors.executor.sandbox.landlock import SOCKETS_VERSION
from teatro_core.messages.policy import Policy
from teatro_core.messages.sandbox import Sandbox
from teatro_lib.sandbox_support import landlock_version

REPOSITORY = "git init -q -b main; mkdir sub; echo a > sub/a; git add .; git commit -qm first"
HINT = "unsandboxed: true"


def connects(executor, family, address):
    program = f"import socket; socket.socket(socket.{family}).connect({address!r})"
    return executor.succeeds(f'{sys.executable} -IS -c "{program}"')


def test_writes_go_to_the_project_temporary_folders_and_caches_only(confined):
    assert confined.succeeds("mkdir a b && touch a/x && mv a/x b && touch ~/.cache/x && rm $(mktemp)")
    (kept := confined.user / "kept").write_text("mine")
    for command in ("echo x >> ~/kept", "rm ~/kept", "touch ~/new", "ln -s ~/kept link; : > link", "mkdir ~/new"):
        assert HINT in confined.bash(command), command
    assert not confined.succeeds(f"mv {confined.root} {confined.root}-moved")
    assert confined.bash("cat ~/kept") == kept.read_text() == "mine"


def test_only_the_gate_lets_a_command_out(confined):
    outside = confined.user / f"{confined.session}.out"
    confined.bash(f"touch {outside}", unsandboxed=True)
    assert not outside.exists()
    confined.bash(f"touch {outside}", unconfined=True)
    assert outside.exists()
    assert not confined.succeeds(f"rm {outside}")
    confined.bash("bash", background=True, unconfined=True)
    assert "needs unsandboxed" in confined.bash(f"rm {outside}", job=1, action="input")


def test_an_ordinary_failure_brings_no_hint(confined):
    assert confined.bash("echo 1 failed; exit 1") == "1 failed\n[Exit code 1]"


def test_modes_and_extra_paths(confined):
    confined.as_user("mkdir -p ../extra ../private; echo secret > ../private/file; echo kept > file")
    confined.context(sandbox=Sandbox(mode="read-only"))
    assert not confined.succeeds("rm file") and confined.succeeds("cat file && rm $(mktemp)")
    confined.context(sandbox=Sandbox(writable=(f"{confined.user}/extra",), hidden=(f"{confined.user}/private",)))
    assert confined.succeeds("touch ../extra/x") and not confined.succeeds("cat ../private/file")
    confined.context(sandbox=Sandbox(mode="off"))
    assert confined.succeeds("rm ../private/file")


def test_teatros_home_and_credentials_are_unreadable_even_if_they_appear_later(confined):
    confined.as_user("rm -rf ~/.ssh ~/.netrc; echo registry=x > ~/.npmrc")
    assert confined.bash("cat ~/.npmrc") == "registry=x\n"
    stores = "~/.ssh/key ~/.netrc ~/.teatro/vault.json ~/.npmrc"
    confined.as_user(f"mkdir ~/.ssh; echo _authToken=hush | tee {stores}")
    assert "hush" not in confined.bash(f"cat {stores}; ln ~/.ssh/key copy; cat copy")
    assert confined.bash(f"cat {stores}", unconfined=True).count("hush") == 4
    confined.as_user("echo registry=x > ~/.npmrc")
    assert confined.succeeds("cat ~/.npmrc")
    confined.as_user("echo _authToken=hush > ~/.npmrc")
    assert "hush" not in confined.bash("cat ~/.npmrc")
    confined.as_user("rm ~/.npmrc")


def test_a_project_inside_teatros_home_is_all_that_shows_of_it(confined):
    confined.as_user("mkdir -p ~/.teatro/trees/one; echo hush > ~/.teatro/vault.json")
    confined.context(project=confined.user / ".teatro/trees/one")
    assert confined.bash("echo made > file; cat file") == "made\n"
    assert not confined.succeeds("cat ../../vault.json")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_environment_of_other_processes_is_unreadable(confined):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"PLANTED": "hush"}) as other:
        command = f"cat /proc/{other.pid}/environ"
        assert "hush" in confined.bash(command, unconfined=True)
        assert "hush" not in confined.bash(command)


def test_the_brokers_and_an_agents_sockets_are_out_of_reach(confined):
    # An older Landlock refuses every socket as soon as the machine has one that leads out, such as Docker's.
    tells_sockets_apart = confined.mechanism != "landlock" or landlock_version() >= SOCKETS_VERSION
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as agent:
        agent.bind(path := folder + "/agent")
        agent.listen()
        if tells_sockets_apart:
            assert connects(confined, "AF_UNIX", path)
        confined.environment[b"SSH_AUTH_SOCK"] = path.encode()
        confined.context()
        assert not connects(confined, "AF_UNIX", path)
    assert not connects(confined, "AF_UNIX", confined.home.broker_socket)


def test_the_network_is_open_unless_closed(confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert connects(confined, "AF_INET", server.getsockname())
        confined.context(sandbox=Sandbox(network=False))
        assert not connects(confined, "AF_INET", server.getsockname())
        assert confined.bash("echo works") == "works\n"


def test_a_later_command_can_stop_an_earlier_ones_process(confined):
    pid = confined.bash("sleep 600 & echo $!")
    confined.context()
    assert confined.succeeds(f"kill {pid}")


def test_everyday_git_works_from_a_subfolder(confined):
    confined.as_user(REPOSITORY)
    confined.context(folder=confined.project / "sub")
    command = "git switch -qc topic; echo b > a; git stash -q; git stash pop -q; git commit -qam second; git gc -q"
    assert confined.bash(f"set -e; {command}; git worktree add -q ../tree") == "[No output]"
    assert confined.bash("git worktree remove ../tree; git log --format=%s") == "second\nfirst\n"
    assert sorted(os.listdir(confined.project)) == [".git", "sub"]


def test_a_linked_worktree_commits_and_its_repository_stays_protected(confined):
    confined.as_user(f"{REPOSITORY}; git worktree add -q {(tree := f'{confined.project}-tree')}")
    confined.context(project=tree)
    assert confined.bash("echo b > sub/a; git commit -qam second") == "[No output]"
    state = f"cd {tree}; cat .git $(git rev-parse --git-dir)/commondir; git config -l; ls {confined.project}/.git/hooks"
    before = confined.as_user(state)
    for command in (
        "git config core.pager planted",
        f"install -m 755 /bin/false {confined.project}/.git/hooks/pre-commit",
        f"rm {confined.project}/sub/a",
        "echo /tmp > $(git rev-parse --git-dir)/commondir",
        "echo gitdir: /tmp > .git",
    ):
        assert HINT in confined.bash(command), command
    assert confined.as_user(state) == before
    confined.as_user(f"git -C {tree} commit -q --allow-empty -m third")


def test_a_git_file_that_names_another_repository_does_not_open_it(confined):
    confined.as_user(f"git init -q {(other := f'{confined.project}-other')}; echo gitdir: {other}/.git > .git")
    assert not confined.succeeds(f"rm {other}/.git/HEAD")


def test_bubblewrap_hides_the_projects_keys_and_keeps_root_from_the_kernels_settings(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user("mkdir .teatro; echo hush > .teatro/keys.json")
    assert "hush" not in executor.bash("cat .teatro/keys.json")
    assert not executor.succeeds("test -w /proc/sys/kernel/core_pattern")


@pytest.mark.skipif(not shutil.which("ssh-keygen") or not os.path.exists("/usr/sbin/sshd"), reason="needs OpenSSH")
def test_a_push_over_ssh_needs_one_run_outside(confined):
    if os.getuid() == 0 and not os.path.isdir("/run/sshd"):
        pytest.skip("sshd needs /run/sshd when root starts it")
    keys, remote = confined.user / ".ssh", f"{confined.project}.git"
    confined.as_user(f"rm -rf {keys}; mkdir {keys}; ssh-keygen -q -t ed25519 -N '' -f {keys}/id")
    server = f"/usr/sbin/sshd -ie -f /dev/null -h {keys}/id -o AuthorizedKeysFile={keys}/id.pub -o StrictModes=no"
    client = f"ssh -F none -i {keys}/id -o UserKnownHostsFile={keys}/hosts -o IdentitiesOnly=yes -o BatchMode=yes"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (keys / "hosts").write_text(f"[127.0.0.1]:{port} {(keys / 'id.pub').read_text()}")
        confined.as_user(f"{REPOSITORY}; git init -q --bare {remote}; git config core.sshCommand '{client}'")
        confined.as_user(f"git remote add origin ssh://127.0.0.1:{port}{remote}")
        listener.settimeout(30)
        results = []
        for unconfined in (False, True):
            confined.send(confined.request("bash", {"command": "git push -u origin main"}, unconfined=unconfined))
            with listener.accept()[0] as connection:
                served = subprocess.run(server.split(), stdin=connection, stdout=connection, stderr=subprocess.PIPE)
            results.append(confined.receive().output)
    if b"account is locked" in served.stderr:
        pytest.skip("sshd admits no one to this locked account")
    assert results[0].error and HINT.encode() in results[0].text[-1].data and not results[1].error
    assert confined.as_user("git rev-parse --abbrev-ref @{upstream}") == "origin/main\n"


def test_the_writable_paths_of_a_policy_bind_commands(confined):
    confined.as_user("git init -q; mkdir src docs other; ln -s other link")
    assert confined.succeeds("touch free")
    confined.context(
        policy=Policy(writable=(("src/", "docs/**", "link/", "later/"), ("src", "other", "link", "later")))
    )
    assert confined.succeeds("touch src/a && git add src && git commit -qm first")
    for path in ("top", "docs/a", "other/a", "link/a"):
        assert not confined.succeeds(f"touch {path}")
    confined.as_user("mkdir later")
    assert confined.succeeds("touch later/a")


def test_git_takes_hidden_files_that_it_tracks_for_unchanged(executor_with):
    executor = executor_with("bubblewrap")
    odd = 'a "b" [é]*.env'
    executor.as_user(f"mkdir -p prod/deep local; echo hush | tee prod/deep/key .env '{odd}'; ln -s deep prod/link")
    executor.as_user(f"chmod +x .env; echo '.env filter=other' > .gitattributes; {REPOSITORY}; echo hush > local/key")
    executor.as_user("echo edited >> prod/deep/key")
    executor.context(
        sandbox=Sandbox(hidden=tuple(f"{executor.project}/{name}" for name in ("local", "prod", ".env", odd)))
    )
    assert "hush" not in executor.bash("cat prod/deep/key local/key .env a*.env")
    assert not executor.succeeds("echo x > .env || echo x > prod/deep/key || touch prod/new")
    for number, command in enumerate(("git commit -qam next", "git add -A && git commit -qm next")):
        assert executor.bash(f"echo {number} > sub/a; git diff --name-only && {command}") == "sub/a\n"
        assert executor.as_user("git show --name-status --format=%s").split() == ["next", "M", "sub/a"]
    assert executor.as_user("git status --porcelain; cat .env") == " M prod/deep/key\n?? local/\nhush\n"
    assert "teatro" not in executor.as_user("cat .git/config .git/info/attributes")


def test_caches_follow_their_variables_and_what_runs_outside_stays_unwritable(executor_with):
    executor = executor_with("bubblewrap")
    executor.as_user("mkdir -p ~/tools/{go/{bin,pkg},cargo/{bin,registry}} ~/.cache/data/direnv ~/.local/share/direnv")
    executor.as_user("echo mine > ~/tools/go/bin/old; printf 'a=1\\n//x/:_authToken=hush\\n' > ~/.npmrc")
    places = {b"GOPATH": "tools/go", b"CARGO_HOME": "tools/cargo", b"XDG_DATA_HOME": ".cache/data"}
    executor.environment |= {name: bytes(executor.user / place) for name, place in places.items()}
    executor.context()
    assert executor.bash("touch ~/tools/go/pkg/x ~/tools/cargo/registry/x; cat ~/.npmrc").startswith(
        "a=1\n[The sandbox hides"
    )
    for path in ("tools/cargo/bin/x", "tools/go/bin/old", ".cache/data/direnv/x", ".local/share/direnv/x", ".npmrc"):
        assert not executor.succeeds(f"echo planted > ~/{path}"), path
    assert "only in the sandbox" in executor.bash("echo theirs > ~/tools/go/bin/new")
    assert executor.as_user("cd ~/tools/go/bin; ls; echo later > more") == "old\n"
    assert executor.bash("cat ~/tools/go/bin/*") == "later\ntheirs\nmine\n"
    executor.as_user("rm -r ~/.npmrc ~/tools")


@pytest.mark.skipif(landlock_version() < 6, reason="this kernel's Landlock does not cover abstract sockets")
def test_abstract_sockets_are_out_of_reach_while_the_network_is_open(confined):
    confined.environment[b"DISPLAY"] = b"stand-in"
    confined.context()
    with socket.socket(socket.AF_UNIX) as display:
        display.bind(address := f"\0teatro-test-{os.urandom(8).hex()}")
        display.listen()
        assert not connects(confined, "AF_UNIX", address)
        confined.context(sandbox=Sandbox(mode="off"))
        assert connects(confined, "AF_UNIX", address)


def test_the_model_is_told_of_the_sandbox_though_the_exit_code_is_0(confined):
    confined.as_user("mkdir -p ~/.aws; echo hush > ~/.aws/config")
    assert HINT in confined.bash("touch ~/new 2>&1 | tail -1")
    assert f"hides {confined.user}/.aws," in confined.bash('cat "$HOME/.aws/config" 2>/dev/null; true')
    assert ("only this session's processes" in confined.bash("if pgrep -x server; then :; fi")) == (
        confined.mechanism == "bubblewrap"
    )
    assert confined.bash("echo filePermissions ps | cat; ls ~/.awsome 2>/dev/null; true") == "filePermissions ps\n"
