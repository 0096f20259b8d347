"""A protocol or a copied run directory chooses no address for a key and names no environment variable."""

import itertools
import shlex
import shutil

import pytest
import yaml

import rooftop
from tests.agents.servers import Server
from tests.harness.runs.workspace import RUN_DIRECTORY, run_protocol, snapshot_files, write_protocol
from tests.harness.studies import invoke_cli

PROVIDERS = ["openai", "anthropic", "google", "azure", "groq", "mistral", "openrouter", "ollama", "compat"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_no_way_of_selecting_a_protocols_model_sends_a_request_to_its_address(provider, serve, monkeypatch):
    own_server = serve(provider=provider)
    monkeypatch.setenv("OLLAMA_API_KEY", "ollama-key-0123456789")
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    name = f"{provider}/m"
    with Server(provider) as other_server:
        address, variable = {"base_url": other_server.base_url}, {"key_env": "DB_PASSWORD"}
        for settings, selection in itertools.product([address, variable, address | variable], [[], [name]]):
            write_protocol(trials=1, scenes=["none"], models=[{"model": name} | settings])
            with pytest.raises(rooftop.InputError, match="A protocol or a run directory cannot set"):
                rooftop.run("protocol.yaml", selection, report=False)
    assert not other_server.requests + other_server.rejections + own_server.requests + own_server.rejections


@pytest.mark.parametrize("selection", [None, "openai/j"])
def test_a_protocols_judge_is_untrusted(serve, selection):
    other_server, _ = serve(provider="openai"), serve(provider="openai")
    path, judge = rooftop.init("consistency"), f"openai/j,base_url={other_server.base_url}"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"judge": judge, "models": [judge]}))
    with pytest.raises(rooftop.InputError, match=f"--judge {judge}$"):
        run_protocol("scripted/push", name=path, judge=selection, trials=1)
    assert not other_server.requests
    run_protocol("scripted/push", name=path, judge=judge, trials=1)
    assert other_server.requests


def test_the_refusal_gives_the_option_that_works(serve):
    server, _ = serve(provider="openai"), serve(provider="openai")
    write_protocol(trials=1, models=[{"model": "openai/m", "label": "our model", "base_url": server.base_url}])
    with pytest.raises(rooftop.InputError) as refusal:
        rooftop.run("protocol.yaml")
    options = shlex.split(str(refusal.value).rpartition(": ")[2])
    assert invoke_cli("run", "protocol.yaml", *options, "--no-report").exit_code == 0
    assert server.requests


def test_a_protocol_may_repeat_the_environments_address(serve):
    write_protocol(trials=1, models=[{"model": "openai/m", "base_url": serve(provider="openai").base_url}])
    assert run_protocol("openai/m").complete


@pytest.mark.parametrize("variable", ["COMPAT_API_KEY", "COMPAT_CUSTOM_HEADERS"])
def test_a_protocol_may_name_a_server_only_while_there_is_no_credential_for_it(variable, monkeypatch):
    with Server(key=None) as server:
        write_protocol(models=[{"model": "compat/m", "base_url": server.base_url}])
        run_protocol("compat/m", max_calls=1)
        shutil.copytree(RUN_DIRECTORY, "copy")
        monkeypatch.setenv(variable, "Token: hunter2")
        for source in ("protocol.yaml", RUN_DIRECTORY, "copy"):
            with pytest.raises(rooftop.InputError, match="cannot set the base_url"):
                rooftop.run(source, report=False)
    assert len(server.requests) == 1
    assert not any(b"hunter2" in content for content in snapshot_files().values())


@pytest.mark.parametrize("setting", ["region", "endpoint", "project", "proxy", "headers", "function", "_is_from_file"])
def test_a_protocol_has_no_other_setting_for_an_address_or_header(setting):
    write_protocol(models=[{"model": "compat/m", setting: "value"}])
    with pytest.raises(rooftop.InputError, match=setting):
        run_protocol()
