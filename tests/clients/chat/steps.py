import re

IDLE = "Ask anything"
PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"


def numbered(count):
    return "".join(f"Paragraph {n:04} has enough words in it to wrap in a narrow terminal.\n\n" for n in range(count))


def numbers_in(text):
    return [int(number) for number in re.findall(r"Paragraph\s+(\d{4})", text)]


def transcript_of(terminal):
    """From the first message to the input."""
    text = terminal.await_text(IDLE)
    return text[text.index(PROMPT) : text.rindex(PROMPT)]


def said(request):
    return request["messages"][-1]["content"]


def choose(terminal, question, answer):
    terminal.await_text(question)
    terminal.send(answer)


def assert_clean(terminal):
    """The shell has the terminal as it was before: its modes, its cursor and its own screen."""
    terminal.await_shell()
    modes = ("cursor_flag", "wrap_flag", "alternate_on", "mouse_any_flag")
    assert terminal.variable("}#{".join(modes)) == "1100"
    assert IDLE not in terminal.text
    terminal.send("clear; [ $(stty -g) = $before ] && echo same-$?")
    terminal.await_text("same-0")
