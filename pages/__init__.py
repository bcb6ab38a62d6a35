"""Streamlit pages and components. They contain no SQL or statistics."""
