"""Reads an image for the model."""

from typing import BinaryIO

from teatro_actors.executor.tool import ToolError, text
from teatro_core.messages.tools import Output
from teatro_core.runtime.errors import UsageError
from teatro_core.util.images import MAX_SOURCE_SIZE, as_image, image_kind


def read_image(path: str, file: BinaryIO, head: bytes) -> Output | None:
    """Returns None for a file that is no image. `head` is the start of `file`."""
    if not image_kind(head):
        return None
    file.seek(0)
    data = file.read(MAX_SOURCE_SIZE + 1)
    try:
        image = as_image(path, data)
    except UsageError as error:
        raise ToolError(str(error)) from None
    assert image
    note = "" if image.data == data else ", scaled down. For fine detail, crop a part with bash"
    return Output(text=text(f"{path}: {image.media_type}, {len(data)} bytes{note}"), images=(image,))
