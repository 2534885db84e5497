"""The entries of Ralphy's three logs."""

from typing import Literal, NotRequired

from .field_types import Amount, Fields, Object, Schemas, Text, Time


class Output(Fields):
    url: NotRequired[Text]
    local: NotRequired[Text]
    bytes: NotRequired[Amount]


class Generation(Fields):
    """One call to a model, failed or not. Leave cost_usd out if it is unknown: 0 means free."""

    timestamp: NotRequired[Time]
    provider: Text
    endpoint: Text
    kind: Literal[
        "image",
        "video",
        "audio",
        "music",
        "voiceover",
        "sfx",
        "text",
        "embed",
        "video-analysis",
        "other",
    ]
    slot: NotRequired[Text]
    input: Object
    output: NotRequired[Output]
    status: Literal["ok", "error"]
    error: NotRequired[str]
    latency_ms: NotRequired[Amount]
    cost_usd: NotRequired[Amount]
    request_id: NotRequired[str]
    note: NotRequired[str]


class UserPrompt(Fields):
    """What the user asked for."""

    timestamp: NotRequired[Time]
    text: Text
    stage: NotRequired[Text]
    note: NotRequired[str]


class UserAsset(Fields):
    """A file or address that the user supplied."""

    timestamp: NotRequired[Time]
    kind: Literal["screenshot", "photo", "video", "audio", "doc", "ref-url", "other"]
    source: Text
    dest: NotRequired[Text]
    purpose: NotRequired[Text]
    note: NotRequired[str]


SCHEMAS: dict[str, type] = {
    "generation": Generation,
    "user-prompt": UserPrompt,
    "user-asset": UserAsset,
}
ALL = Schemas(SCHEMAS)
