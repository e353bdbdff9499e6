"""Converts HTML to Markdown in a process of its own, which can be ended if it takes too long, and frees its memory."""

import sys


async def to_markdown(html: str, url: str) -> bytes | None:
    """Returns None if the converter fails on the page."""
    import asyncio
    from subprocess import DEVNULL, PIPE

    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", __file__, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    try:
        # The address may hold a secret, so it stays off the command line.
        output, _ = await process.communicate(f"{url}\n{html}".encode(errors="replace"))
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return None if process.returncode else output


def _convert() -> None:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    url, _, html = sys.stdin.buffer.read().decode().partition("\n")
    options = ConversionOptions(
        base_url=url,
        extract_metadata=False,
        compact_tables=True,
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(remove_forms=False),  # some sites wrap the whole page in one
    )
    result = convert(html, options)
    notes = dict.fromkeys(f"\n[The converter warns: {warning.message}]" for warning in result.warnings)
    sys.stdout.buffer.write("".join([result.content or "", *notes]).encode())


if __name__ == "__main__":
    _convert()
