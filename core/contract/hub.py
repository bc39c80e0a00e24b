"""The one place that asks huggingface.co for a file. A file that is in its cache needs no network."""

from pathlib import Path

from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

from acclimate.core.errors import AcclimateError

_ELSEWHERE = "Or download the model elsewhere, and give its folder or upload its files."
_TOKEN = "set HF_TOKEN to a token of an account that may read it"


def hub_file(hub_id: str, filename: str) -> Path:
    """Return a file of the repository `hub_id`, which may end in `@revision`. Download it unless it is cached."""
    repository, _, named = hub_id.partition("@")
    revision = named or None
    try:
        if isinstance(cached := try_to_load_from_cache(repository, filename, revision=revision), str):
            return Path(cached)
        # This fails at once, with the cause. The download would first try again for minutes.
        get_hf_file_metadata(hf_hub_url(repository, filename, revision=revision))
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # the hub's client lets through those of its HTTP, SOCKS and Xet libraries
        message = f"Could not get {filename} of the backbone '{hub_id}'. {_advice(error, repository)}"
        raise AcclimateError("backbone_not_found", message) from error


def _advice(error: Exception, repository: str) -> str:
    hub = constants.ENDPOINT
    match error:
        case errors.GatedRepoError():
            return f"It is gated: accept its terms at {hub}/{repository}, and {_TOKEN}."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return f"{hub} shows no such repository. Check the name. If it is private, {_TOKEN}."
        case errors.RevisionNotFoundError():
            return "The repository has no such branch, tag or commit. Check what follows the @."
        case errors.RemoteEntryNotFoundError():
            return "The repository has no such file. Choose a backbone that has it."
        case errors.OfflineModeIsEnabled():
            return f"It is not in the cache, and HF_HUB_OFFLINE forbids downloads. Unset that. {_ELSEWHERE}"
        case errors.HfHubHTTPError(response=response) if response.status_code == 429 or response.is_server_error:
            return f"{hub}, or a proxy on the way, answered {response.status_code}. Try again later. {_ELSEWHERE}"
        case errors.HfHubHTTPError(response=response):
            refusal = f"{hub}, or a proxy on the way, refused with {response.status_code}"
            return f"{refusal}. Check HF_TOKEN and HTTPS_PROXY. {_ELSEWHERE}"
        case OSError(errno=int()):
            return f"The cache of models cannot be written: {error.strerror}. Mend that, or move it with HF_HOME."
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        remedy = "If a proxy inspects the traffic, set SSL_CERT_FILE to its authority's certificate."
        return f"The certificate of {hub} is not trusted. {remedy} {_ELSEWHERE}"
    proxies = "such as http://USER:PASSWORD@HOST:PORT or socks5://HOST:PORT"
    remedy = f"Check the network, and any proxy in HTTPS_PROXY or ALL_PROXY, {proxies}."
    return f"{hub} cannot be reached ({cause}). {remedy} {_ELSEWHERE}"
