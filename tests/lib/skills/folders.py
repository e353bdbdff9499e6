from teatro_core.runtime.home import Home


class Folders:
    """A home and a project, with nothing in them."""

    def __init__(self, root):
        self.root = root
        self.home = Home(str(root / "home"))
        self.project = str(root / "project")
        (root / "project").mkdir()

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file
