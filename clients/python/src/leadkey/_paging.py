"""The messages of a list method."""

import copy
from typing import Protocol, TypeVar


class _Request(Protocol):
    page_token: str


class _Response(Protocol):
    next_page_token: str


Request = TypeVar("Request", bound=_Request)
Response = TypeVar("Response", bound=_Response)


def next_request(request: Request, page: _Response) -> Request | None:
    """Only an empty token ends a list: a page that reached its cost cap can hold no items."""
    if not page.next_page_token:
        return None
    request = copy.copy(request)
    request.page_token = page.next_page_token
    return request
