"""The environment variables of an S3 remote, checked and tidied.

The S3 library reads the AWS_* variables itself, exactly as they are, and may crash on one that is
blank or ends in the CR of an env file with CRLF line ends. What we pass to it takes their place.
"""

import os
import re

from ..model.errors import Failed, Rejected

TIMEOUT_VARIABLE = "RALPH_CAS_REMOTE_TIMEOUT"
# With none of these, the library would go looking for a cloud's metadata service.
_CREDENTIALS = (
    ("access_key_id", "secret_access_key"),
    ("web_identity_token_file", "role_arn"),
    ("container_credentials_relative_uri",),
    ("container_credentials_full_uri", "container_authorization_token_file"),
)
# The settings that we tidy, each with what it means when its variable is blank.
_WHEN_BLANK = {
    **{key: "" for keys in _CREDENTIALS for key in keys},
    "session_token": "",
    "role_session_name": "",
    "server_side_encryption": "",
    "sse_kms_key_id": "",
    "conditional_put": "etag",
    "request_payer": "false",
    "unsigned_payload": "false",
    "virtual_hosted_style_request": "false",
}
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_ENDPOINT = re.compile(
    r"https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>\d{1,5}))?(?:/[\w./-]*)?", re.ASCII
)


def from_environment(url: str) -> dict[str, str]:
    """The library's `config` for the remote at `url`."""
    settings = {
        key: _value(name, "[ -~]*") or default
        for key, default in _WHEN_BLANK.items()
        if (name := f"AWS_{key.upper()}") in os.environ
    }
    if not any(all(map(settings.get, keys)) for keys in _CREDENTIALS):
        raise Failed(f"{url}: no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    regions = (_value(name, r"[\w-]*") for name in ("AWS_REGION", "AWS_DEFAULT_REGION"))
    settings["region"] = next(filter(None, regions), "us-east-1")
    if endpoint := _endpoint():
        settings["endpoint"] = settings["aws_endpoint_url_s3"] = endpoint
    return settings


def timeout_s() -> float:
    try:
        if 0 < (seconds := float(_value(TIMEOUT_VARIABLE) or 60)) <= 1e6:
            return seconds
    except ValueError:
        pass
    raise Rejected(f"{TIMEOUT_VARIABLE} must be a number of seconds, above 0 and up to 1000000")


def _endpoint() -> str:
    """If the only endpoint given is blank, Amazon's is unlikely to be the one that was meant."""
    names = [name for name in _ENDPOINT_VARIABLES if name in os.environ]
    if not names:
        return ""
    name = next(filter(_value, names), names[0])
    match = _ENDPOINT.fullmatch(_value(name))
    if not match or int(match["port"] or 0) > 65535:
        raise Rejected(f"{name} must look like https://host or http://host:port, or be unset")
    return match[0]


def _value(name: str, allowed: str = "(?s:.*)") -> str:
    value = os.environ.get(name, "").strip()
    if not re.fullmatch(allowed, value, re.ASCII):
        raise Rejected(f"{name} holds a character that it cannot have")
    return value
