import pytest

from rooftop import InputError, Model
from rooftop.models.agents import read_environment
from rooftop.models.specs import check_models, choose_models, parse_model


def test_settings_follow_the_name_after_commas():
    model = parse_model("OpenAI/org/x:1, effort=low ,Max-Tokens=40,label=mine")
    assert model == Model(model="openai/org/x:1", effort="low", max_tokens=40, label="mine")


def test_a_label_from_the_protocol_brings_its_settings():
    listed = [Model(model="openai/x", label="low", effort="low"), Model(model="openai/y")]
    assert choose_models(["low"], listed) == (listed[0],)
    assert choose_models([], listed) == tuple(listed)
    assert choose_models([], [])[0].model == "local/SmolVLM-500M-Instruct"


def test_no_label_hides_that_an_agent_is_scripted():
    assert parse_model("scripted/wait,label=gpt").name == "gpt (scripted)"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["gpt-6"], "PROVIDER/MODEL"),
        (["opnai/x"], "Did you mean openai"),
        (["openai/x", "openai/x,effort=low"], "given twice. Give each a label"),
        (["openai/x,anthropic/y"], "its own -m"),
        (["openai/x,temperature=hot"], "temperature"),
        (["openai/x,input_price=1"], "both input_price and output_price"),
        (["scripted/psuh"], "Did you mean 'push'"),
        (["scripted/push:0.7+wait:0.7"], "more than 1"),
    ],
)
def test_a_wrong_model_is_refused_with_the_cause(given, message):
    with pytest.raises(InputError, match=message):
        check_models(choose_models(given, []))


@pytest.mark.parametrize("setting", ["key_env", "api_key", "key"])
def test_a_key_typed_as_a_setting_is_not_shown(setting):
    with pytest.raises(InputError) as raised:
        parse_model(f"openai/x,{setting}=sk-secret-123456")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dotenv_file_is_read_as_saved_and_yields_to_the_environment(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECOND_KEY", "from the shell")
    (tmp_path / ".env").write_bytes('first_key = "a$b"\r\n\r\n# note\r\nexport SECOND_KEY=x\r\n'.encode(encoding))
    assert (read_environment()["FIRST_KEY"], read_environment()["SECOND_KEY"]) == ("a$b", "from the shell")


def test_a_broken_dotenv_line_is_named_and_not_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text('A=1\n\nB="sk-secret\n')
    with pytest.raises(InputError, match=r"^\.env, line 3: expected NAME=value\.$"):
        read_environment()
