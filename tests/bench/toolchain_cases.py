"""The cases of `toolchains.py`. A step prints nothing that changes from run to run, such as a time."""

from typing import NamedTuple


class Case(NamedTuple):
    """The user runs `before` and `after` the model's `steps`. Results may differ if the model reads `differs`."""

    programs: str
    steps: list[str]
    before: str = ":"
    after: str = ":"
    variables: dict[str, str] = {}
    differs: str = ""


REPOSITORY = "git init -q; echo one > a; git add .; git commit -qm first"
# The user has a clone of a repository with a second branch.
CLONE = f"""
mkdir ../origin; cd ../origin; {REPOSITORY}; git switch -qc topic; echo two > b; git add .; git commit -qm second
git switch -q main; cd ../shop; git clone -q ../origin .
"""
LIBRARY = f"(mkdir ../library; cd ../library; {REPOSITORY})"
PACKAGE = """echo '{"name": "shop", "version": "1.0.0", "scripts": {"test": "greet"}}' > package.json"""
CRATE = """
cargo init -q --vcs none; echo 'greet = "1"' >> Cargo.toml; mkdir .cargo
printf '[source.crates-io]\\nreplace-with = "local"\\n[source.local]\\nregistry = "sparse+%s/cargo/"' $REGISTRY \\
  | tee .cargo/config.toml
echo 'fn main() { println!("{}", greet::WORD) }' > src/main.rs
"""
MAVEN = """
mkdir ~/.m2; cat > ~/.m2/settings.xml <<END
<settings><servers><server><id>deploy</id><username>ada</username><password>made-up</password></server></servers>
<mirrors><mirror><id>local</id><mirrorOf>*</mirrorOf><url>$REGISTRY/maven</url></mirror></mirrors></settings>
END
echo '<project><modelVersion>4.0.0</modelVersion><artifactId>shop</artifactId>
<parent><groupId>shop</groupId><artifactId>parent</artifactId><version>1</version></parent></project>' > pom.xml
"""
GO_MODULE = """go mod init shop; printf 'package main\\nfunc main() { println("shop") }\\n' > main.go"""
PNPM_STEPS = ["pnpm add -s wave && pnpm -s test && pnpm exec wave", "pnpm store path; ls -A", "pnpm -s dlx greet"]
CHROMIUM = "chromium --headless --disable-gpu --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND'"
OUTSIDE = "unsandboxed: true"

CASES = {
    "pip": Case(
        "python3",
        [". .venv/bin/activate; pip install -q greet && greet", "pip uninstall -qy greet; pip freeze; deactivate"],
        before="python3 -m venv .venv",
    ),
    "uv": Case(
        "uv",
        ["uv init -q --bare; uv add greet 2>&1 | sed -E 's/ in [0-9].*//'", "uv run -q greet; uv remove -q greet"],
    ),
    "uvx": Case("uvx", ["uvx -q greet", "uv tool list"]),
    "uvx-installed": Case(
        "uvx", ["uvx -q --offline greet", "uv tool list; ~/.local/bin/greet"], before="uv tool install greet"
    ),
    "npm": Case(
        "npm",
        [
            "npm install -s greet && npm test -s",
            "npx -y wave; npm ci -s; ls node_modules",
            "npm config get @team:registry",
        ],
        before=f"{PACKAGE}; printf '@team:registry=https://team.invalid/\\n//team.invalid/:_authToken=x\\n' > ~/.npmrc",
    ),
    "pnpm": Case("pnpm", PNPM_STEPS, before=f"{PACKAGE}; pnpm add greet", after="pnpm remove -s wave"),
    "pnpm-subfolder": Case(
        "pnpm", ["cd web", *PNPM_STEPS], f"git init -q; mkdir web; cd web; {PACKAGE}; pnpm add greet", "ls -A"
    ),
    "pnpm-new-home": Case(
        "pnpm", ["pnpm add -s greet", *PNPM_STEPS], PACKAGE, "pnpm remove -s wave", {"PNPM_HOME": "~/tools/pnpm"}
    ),
    "cargo": Case("cargo cc", ["cargo run -q", "cargo test -q | grep -o 'result: ok'"], CRATE),
    "cargo-home": Case("cargo cc", ["cargo run -q"], CRATE, variables={"CARGO_HOME": "~/tools/cargo"}),
    "go": Case(
        "go",
        ["go run . && go test ./...", "go run example.invalid/greet@v1.0.0"],
        GO_MODULE,
        variables={"GOPATH": "~/tools/go"},
    ),
    "go-install": Case(
        "go",
        ["go install example.invalid/greet@latest && ~/go/bin/greet", "~/go/bin/shop; go install . && ls ~/go/bin"],
        before=f"{GO_MODULE}; go install .",
        after="ls ~/go/bin",
        differs="exists only in the sandbox",
    ),
    "maven": Case("mvn", ["mvn -B -q validate && ls ~/.m2/repository/shop/parent/1/*.pom"], MAVEN),
    "make": Case(
        "make cc",
        ["make -j2 shop && ./shop", "make shop"],
        before="echo 'int puts(const char *); int main(void) { puts(\"hello\"); }' > shop.c",
    ),
    "pytest": Case(
        "pytest",
        ["pytest -q | sed 's/ in .*//'"],
        before="printf 'import multiprocessing as m, os\\ndef test(tmp_path):\\n  m.Lock(); os.openpty()' > test_a.py",
    ),
    "postgresql": Case(
        "initdb pg_ctl psql",
        [
            "initdb -N -A trust data >/dev/null && pg_ctl -sw -D data -l log -o '-k /tmp -p 54917' start",
            "git init -q; psql -h /tmp -p 54917 postgres -Atc 'select 1'",
            "psql -h 127.0.0.1 -p 54917 postgres -Atc 'select 2' && pg_ctl -sw -D data stop",
        ],
    ),
    "chromium": Case(
        "chromium",
        [f"{CHROMIUM} --dump-dom a.html 2>/dev/null", f"{CHROMIUM} --screenshot a.html &>/dev/null; ls"],
        before="echo '<body><script>document.body.append(6 * 7)</script>' > a.html",
    ),
    "git": Case(
        "git",
        [
            "git switch topic; git status -sb",
            "git config user.name Grace; git config pull.rebase true; git branch -m topic work; git branch -vv",
            "echo more >> b; git stash; git stash pop; git commit -am third; git tag v1; git pull",
            "git switch main; git merge work; git rebase origin/main; git branch -D work; git gc -q; git fsck",
        ],
        before=CLONE,
        after="git config --local -l; git log --format='%an %s'",
    ),
    "git-hooks": Case(
        "git",
        ["echo two > a; git commit -am second", "echo bad > a; git commit -am third || echo refused"],
        before=f"{REPOSITORY}; cd .git/hooks; echo 'echo checking; ! grep bad a' > pre-commit; chmod +x pre-commit",
        after="git log --format=%s",
    ),
    "git-submodules": Case(
        "git",
        [
            "git submodule add -q ../library second && git commit -qm second",
            "git submodule sync; git submodule update --init --remote; git submodule status",
            "cd second; git switch -qc work origin/main; echo two > a; git commit -qam two; cd ..; git status -s",
        ],
        before=f"{LIBRARY}; {REPOSITORY}; git submodule add -q ../library first; git commit -qm first",
        after="git config --local -l; git -C second config --local -l; git submodule status",
    ),
    "git-submodule-removal": Case(
        "git",
        ["git rm -q first && git commit -qm gone; ls"],
        before=f"{LIBRARY}; {REPOSITORY}; git submodule add -q ../library first; git commit -qm first",
        differs=OUTSIDE,
    ),
    "git-worktrees": Case(
        "git",
        [
            "git worktree add trees/topic topic",
            "cd trees/topic; echo 3 > b; git commit -qam third; git status -sb; cd ../..",
            "git worktree remove trees/topic; git worktree list",
        ],
        before=CLONE,
        after="git config --local -l; git log --format=%s topic",
    ),
    "git-worktree-beside": Case("git", ["git worktree add ../topic topic"], before=CLONE, differs=OUTSIDE),
    "git-lfs": Case(
        "git git-lfs",
        [
            "git lfs install --local; git lfs track '*.bin'",
            "echo large > a.bin; git add .; git commit -qm large; git lfs ls-files; git show HEAD:a.bin",
            "git switch -qd HEAD~; git switch -q main; cat a.bin; git lfs fsck",
        ],
        before=REPOSITORY,
        after="git status -s; git config --local -l | sort; ls .git/hooks | grep -v sample",
    ),
    "hook-installer": Case(
        "git npm",
        ["npm install -s hooks && npx hooks", "git commit -q --allow-empty -m second"],
        before=f"{PACKAGE}; mkdir .husky; echo 'echo checking' > .husky/pre-commit; {REPOSITORY}",
        after="teatro trust </dev/null >/dev/null; git commit -q --allow-empty -m third",
        differs="`teatro trust`",
    ),
    "install-for-the-user": Case("uv", ["uv tool install -q greet 2>&1 | tail -1"], differs=OUTSIDE),
    "processes": Case(
        "git pgrep",
        [
            "sleep 300 & echo $! > pid",
            REPOSITORY,
            "git config user.name Grace; cat /proc/$(cat pid)/comm; kill $(cat pid)",
        ],
    ),
}
