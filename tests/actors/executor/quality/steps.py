"""Steps that the tests of automatic checks share."""

from tests.support.model import bash


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def write(path, content):
    return bash(f"cat > {path} <<'END'\n{content}END")


def last_words(model):
    return model.requests[-1]["messages"][-1]["content"]
