"""Secrets that a command line would leave in the process list, the shell's history or git."""

import secrets

import pytest


def test_a_secret_among_the_arguments_gets_a_warning_and_a_piped_one_does_not(own_stage):
    value = secrets.token_hex(16)
    for command in (("vault", "add", "deploy"), ("keys", "set", "openai")):
        assert "pipe" in own_stage.run(*command, "--value", value).stderr
    assert not own_stage.run("vault", "add", "deploy", input=value).stderr
    for command in (("worker",), ("remote", "add", "desk")):
        told = own_stage.run(*command, f"teatro-ticket-{value}", expect=3).stderr
        assert "process list" in told and value not in told


@pytest.mark.parametrize("header", ["Authorization=Bearer {}", "X-Tenant=ghp_{}"])
def test_a_secret_header_stays_out_of_the_projects_file(stage, header):
    value, adding = secrets.token_hex(18), ("provider", "add", "office", "--base-url", "https://office.test/v1")
    told = stage.run(*adding, "--project", "--header", header.format(value), expect=3).stderr
    assert "keys set office --project" in told and value not in told
    stage.run(*adding, "--project", "--header", "X-Team=blue")
    assert value not in (stage.project / ".teatro/providers.json").read_text()
