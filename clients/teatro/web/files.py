"""The console's static files."""

import os

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}


def console_files() -> dict[str, tuple[str, str]]:
    """Maps each served path to its file and media type. No other path reaches the disk."""
    packages = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    root = os.path.join(packages, "console" if os.path.basename(packages) == "clients" else "teatro_console")
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {
        path.removeprefix(root).removesuffix("index.html"): (path, kind)
        for path in sorted(paths)
        if (kind := _MEDIA_TYPES.get(os.path.splitext(path)[1]))
    }
