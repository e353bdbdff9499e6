"""Names that only look alike, the shell's folder, PDFs and large images."""

import io
import random

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from teatro_actors.executor.files.lookup import with_existing_paths
from teatro_actors.executor.files.read_file import ReadFile
from teatro_core.util.images import MAX_IMAGE_SIZE


def pdf(*pages, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, file = PdfWriter(), io.BytesIO()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for words in pages:
        page, stream = writer.add_blank_page(200, 200), DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 10 100 Td ({words}) Tj ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(stream.flate_encode())
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()


def corrected(tools, path):
    arguments, note = with_existing_paths(ReadFile(path), ("path",), tools.workspace)
    return arguments.path.removeprefix(f"{tools.project}/"), note


def test_the_one_name_that_looks_the_same_is_read(tools):
    real = "cafe\u0301/Anna\u2019s shot 9.41\u202fAM.png"
    tools.put(real, "x")
    path, note = corrected(tools, "café/Anna's shot 9.41 AM.png")
    assert path == real and "so this is" in note
    tools.put(real.replace("\u202f", "\xa0"), "a second one")
    assert corrected(tools, "café/Anna's shot 9.41 AM.png") == ("café/Anna's shot 9.41 AM.png", "")


def test_a_file_that_is_only_in_the_shells_folder_is_found_there(tools):
    for name in ("both", "web/both", "web/app.js"):
        tools.put(name, "old\n")
    tools.workspace.folder = str(tools.project / "web")
    assert corrected(tools, "app.js") == ("web/app.js", "[There is no app.js, so this is web/app.js.]\n")
    assert corrected(tools, "both") == ("both", "")
    assert tools.edit("app.js", "old", "new").startswith("Edited web/app.js")


def test_a_pdf_is_read_as_text_in_parts(tools):
    tools.put("a.pdf", pdf("First words", "Second", "Third"))
    start = tools.call("read_file", path="a.pdf", limit=2)
    assert start.startswith("1|[Page 1 of 3]\n2|First words\n") and "offset=3" in start
    assert tools.call("read_file", path="a.pdf", offset=5) == "5|[Page 3 of 3]\n6|Third\n"


@pytest.mark.parametrize(
    ("make", "reason"),
    [(lambda: pdf(""), "no text"), (lambda: pdf("x", password="p"), "password"), (lambda: pdf("x")[:99], "cannot be")],
)
def test_a_pdf_without_readable_text_says_why(tools, make, reason):
    tools.put("a.pdf", make())
    assert reason in tools.refusal("read_file", path="a.pdf")


@pytest.mark.parametrize(
    ("mode", "size", "kind", "expected"),
    [
        ("RGBA", (1000, 1000), "PNG", ("JPEG", (1000, 1000))),
        ("P", (9000, 45), "GIF", ("PNG", (2000, 10))),
        ("I;16", (9000, 45), "PNG", ("PNG", (2000, 10))),
        ("CMYK", (45, 9000), "JPEG", ("JPEG", (10, 2000))),
    ],
)
def test_an_image_that_models_would_refuse_is_made_smaller(tools, mode, size, kind, expected):
    noise = random.Random(1).randbytes(4 * size[0] * size[1])
    Image.frombytes(mode, size, noise).save(tools.project / "a", kind)
    (image,) = tools.output("read_file", path="a").images
    sent = Image.open(io.BytesIO(image.data))
    assert (sent.format, sent.size) == expected and image.media_type == f"image/{sent.format.lower()}"
    assert len(image.data) <= MAX_IMAGE_SIZE
