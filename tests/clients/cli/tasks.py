"""Runs a scripted task through the real command."""


def work(stage, *moves, flags=()):
    stage.model.play(*moves, "Done.")
    return stage.run("--yolo", *flags, "Change things")
