"""Users' headers: short texts that travel with a run, in its `meta`."""

from collections.abc import Mapping

from dispatcher.model.names import check_name, shown

MAX_BYTES = 8192
TRACE_HEADERS = "traceparent", "tracestate"


def check_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise ValueError(f"headers: must map names to texts, but got {shown(headers)}.")
    size = 0
    for name, value in headers.items():
        check_name(name, kind="header name")
        if not isinstance(value, str):
            raise ValueError(f"headers: {name!r} must be text, but got {shown(value)}. Use str().")
        try:
            size += len(name.encode()) + len(value.encode())
        except UnicodeEncodeError:
            raise ValueError(f"headers: {name!r} has a lone surrogate. Remove it.") from None
    if size > MAX_BYTES:
        raise ValueError(
            f"headers: names and values may take {MAX_BYTES:,} bytes together, but these take "
            f"{size:,}. Pass large values as arguments."
        )
    return dict(headers)


def as_meta(headers: Mapping[str, str]) -> dict[str, object]:
    """The fields of `meta` for a run that is given these. A `traceparent` continues its trace."""
    meta: dict[str, object] = {"headers": headers} if headers else {}
    if "traceparent" in headers:
        meta["trace"] = {name: headers[name] for name in TRACE_HEADERS if name in headers}
    return meta
