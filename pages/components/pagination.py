"""Pagination of long lists."""

from collections.abc import Sequence

import streamlit as st

from thinkworth.pages.page_state import bind_to_url


def paginate_items[T](items: Sequence[T], page_size: int, key: str, *, in_url: bool = False) -> Sequence[T]:
    """Render page buttons if `items` exceeds `page_size`, and return the selected page's items."""
    page_count = -(-len(items) // page_size)
    page_number = st.pagination(page_count, **(bind_to_url(key) if in_url else {"key": key})) if page_count > 1 else 1
    return items[(page_number - 1) * page_size : page_number * page_size]
