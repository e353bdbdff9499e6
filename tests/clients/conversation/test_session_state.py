from teatro.conversation.session_state import SessionState
from teatro_core.messages import events as e
from teatro_core.messages.model import Usage


def test_a_reply_that_was_cut_off_does_not_show_the_context_as_empty():
    state = SessionState()
    state.add(e.AssistantComplete(text="One.", usage=Usage(prompt_tokens=900, completion_tokens=100)))
    state.add(e.AssistantComplete(text="Two", broke_off=True))
    assert state.context_tokens == 1000
