"""Scripts the model for a parent task and its subagents."""


def play(model, parent, child):
    """Each is a list of moves."""

    def move(request):
        moves = child if "You are a subagent" in request["messages"][1]["content"] else parent
        chosen = moves[min(request.turn, len(moves) - 1)]
        return chosen(request) if callable(chosen) else chosen

    model.play(move)
