"""Turning the S3 library's errors into a cause that a user can act on."""

import re

from ..model.errors import Failed
from ..model.text import shortened
from .s3_settings import TIMEOUT_VARIABLE

NO_CONDITIONAL_WRITES = (
    "the service has no conditional writes (If-None-Match), without which two pushes could "
    "overwrite each other's history; nothing was uploaded. Push to a folder, or to a service "
    "that has them, such as Amazon S3, Cloudflare R2 or MinIO"
)
# The first that matches is the cause. A service's own code comes before its HTTP status.
_LASTING_CAUSES = {
    "NoSuchBucket": "there is no such bucket; create it, or check the URL and AWS_ENDPOINT_URL",
    "InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken": (
        "the service refused the credentials; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    ),
    "RequestTimeTooSkewed": "this machine's clock is too far from the service's; set it right",
    "InvalidObjectState": (
        "it is archived, in Glacier or the like; restore the remote's objects with the service's "
        "own tools, and try again"
    ),
    "AuthorizationHeaderMalformed|PermanentRedirect|BareRedirect": (
        "the bucket is in another region; set AWS_REGION"
    ),
    "<Code>AccessDenied<|(403 Forbidden|401 Unauthorized)(?!.*<Code>)": (
        "access was denied; the credentials must allow listing, reading and writing there"
    ),
}
_PASSING_CAUSES = {
    r"TimedOut|timed out|\bTimeout\b|RequestTimeout": (
        f"the service stopped answering; try again, or raise {TIMEOUT_VARIABLE}"
    ),
    "error sending request|body error|error decoding response body|IncompleteMessage": (
        "the service cannot be reached; check the network and AWS_ENDPOINT_URL, and try again"
    ),
}
# An upload in parts is unknown to the service once it is complete, though we missed the answer.
_PASSING_REFUSAL = re.compile(r"status code: (408|429|50[0234]) |NoSuchUpload")
_SERVICE_WORDS = re.compile(r"<Code>([^<]*)</Code>\s*(?:<Message>([^<]*))?")


class Interruption(Failed):
    """A failure that may pass, so that the request is worth making again."""


class Unsupported(Failed):
    """The service does not implement what was asked of it."""


def explained(error: Exception, url: str, key: str) -> Failed:
    # The library quotes addresses and paths, and a user's prefix may hold any word.
    text = re.sub(r"https?://\S+|(location|path):? \S+", "", str(error))
    if cause := _first_match(_LASTING_CAUSES, text):
        return Failed(
            f"{url}/{key}: {cause}" if "InvalidObjectState" in text else f"{url}: {cause}"
        )
    if cause := _first_match(_PASSING_CAUSES, text):
        return Interruption(f"{url}: {cause}")
    if words := _SERVICE_WORDS.search(text):
        cause = "the service answered " + ": ".join(filter(None, words.groups()))
    elif status := re.search(r"status code: (\d+[^:\n]*)", text):
        cause = f"the service answered {status[1]}"
    else:
        cause = str(error).partition("\n")[0]
    message = f"{url}: {shortened(cause, 300)}"
    if "status code: 501" in text:
        return Unsupported(message)
    return Interruption(message) if _PASSING_REFUSAL.search(text) else Failed(message)


def _first_match(causes: dict[str, str], text: str) -> str | None:
    return next((cause for signs, cause in causes.items() if re.search(signs, text, re.S)), None)
