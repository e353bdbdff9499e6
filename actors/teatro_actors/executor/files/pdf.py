"""The text of a PDF, page by page."""

import logging
import time
from typing import BinaryIO

from teatro_actors.executor.tool import ToolError

MAX_SECONDS = 20  # No further page is begun after this.


def text_of(path: str, file: BinaryIO, lines_needed: int) -> bytes:
    """Stops a page after the lines that are needed, so that the reader sees that more follows."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its warnings quote the file, which no log may hold.
    deadline, lines, has_text = time.monotonic() + MAX_SECONDS, list[str](), False
    try:
        reader = PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            raise ToolError(f"{path} is a PDF that needs a password. Ask the user for a copy without one.")
        for number, page in enumerate(reader.pages, 1):
            if time.monotonic() > deadline:
                lines.append(f"[Page {number} and later ones took too long. Convert them with pdftotext in bash.]")
                break
            is_enough = has_text and len(lines) > lines_needed
            content = page.extract_text().replace("\0", "").strip()
            lines += f"[Page {number} of {len(reader.pages)}]", *content.splitlines()
            has_text |= bool(content)
            if is_enough:
                break
    except ToolError:
        raise
    except Exception as error:  # A damaged file makes the library raise errors of every kind.
        raise ToolError(
            f"{path} is a PDF that cannot be read ({type(error).__name__}). Try pdftotext in bash."
        ) from None
    if not has_text:
        raise ToolError(
            f"{path} is a PDF with no text, such as a scan. Make images of its pages with pdftoppm in bash."
        )
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
