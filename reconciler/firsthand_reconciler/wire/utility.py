"""Calls that carry no turn of a conversation.

Anything not listed here counts as an unknown API and makes an audit incomplete, so a
rule belongs here only if the provider cannot answer it with a model's words or actions.
"""

import re

_READS = re.compile(
    r"""^(?:/v\d\w*)?/?$
    | /(?:models(?:/[^?]+)?|model/info|model_group/info)$
    | /(?:health|healthz|health/\w+|ping|version|props|key|credits|generation|usage)$
    | /api/(?:hello|tags|ps|oauth/(?:profile|usage)|claude_code/(?:settings|policy_limits))$
    | /(?:inference-profiles|foundation-models)(?:/[^?]+)?$
    | /(?:files|uploads|vector_stores)(?:/[^/]+)?$ | /vector_stores/[^/]+/(?:files|file_batches)(?:/[^/]+)?$
    | /favicon\.ico$""",
    re.VERBOSE,
)
_POSTS = re.compile(
    r"""/(?:messages/count_tokens|responses/input_tokens|tokenize|embeddings|moderations)$
    | /api/(?:show|embed|event_logging(?:/v\d)?/batch)$
    | /count-tokens:rawPredict$ | /traces/ingest$
    | :(?:countTokens|embedContent|batchEmbedContents)$
    | /model/.+/count-tokens$
    | /(?:files|uploads(?:/[^/]+/(?:parts|complete|cancel))?)$
    | /vector_stores(?:/[^/]+(?:/(?:files|file_batches|search))?)?$
    | /v1internal:(?:loadCodeAssist|onboardUser)$
    | /v1internal:(?:fetch|get|list|record|retrieve|set)[A-Z]\w*$""",
    re.VERBOSE,
)
_STORED = re.compile(r"/(?:conversations|responses|files|vector_stores)/[^/]+$")


def is_utility(method: str, path: str, body: bytes) -> bool:
    if method in ("HEAD", "OPTIONS"):
        return True
    if method == "GET":
        return not body and bool(_READS.search(path))
    if method == "DELETE":
        return bool(_STORED.search(path))
    opens_empty_conversation = path.endswith("/conversations") and b'"items"' not in body
    return method == "POST" and (opens_empty_conversation or bool(_POSTS.search(path)))
