import os

import pytest

# huggingface-hub reads this on import, and its HTTP client overflows on a very large inherited timeout.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

_PROVIDER_VARIABLES = ("_API_KEY", "_AUTH_TOKEN", "_AD_TOKEN", "_BASE_URL", "_ENDPOINT", "OLLAMA_HOST")


@pytest.fixture(autouse=True, scope="session")
def isolated_state_directory(tmp_path_factory):
    """Keep the digests of test outputs out of the home directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True, scope="session")
def unset_provider_credentials():
    """Unset the providers' keys and addresses, so that no test can make a paid call."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.endswith(_PROVIDER_VARIABLES) and not name.startswith("HF_"):
                patch.delenv(name)
        yield
