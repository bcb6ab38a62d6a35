"""Saved templates, by name and version."""

from sqlmodel import col, select

from thinkworth.db.store import Store
from thinkworth.db.tables import SavedTemplate


def save_version(store: Store, name: str, text: str) -> SavedTemplate:
    """Add a version of the template `name`, unless the latest version's text equals `text`."""
    query = select(SavedTemplate).where(SavedTemplate.name == name).order_by(col(SavedTemplate.version).desc())
    with store.begin_write() as session:
        latest_row = session.exec(query).first()
        if latest_row and latest_row.text == text:
            return latest_row
        session.add(new_row := SavedTemplate(name=name, version=latest_row.version + 1 if latest_row else 1, text=text))
    return new_row


def list_templates(store: Store) -> list[SavedTemplate]:
    return store.fetch_models(select(SavedTemplate).order_by(col(SavedTemplate.created_at).desc()))


def rename_template(store: Store, name: str, new_name: str) -> None:
    store.execute_write("UPDATE saved_template SET name = $new_name WHERE name = $name", name=name, new_name=new_name)


def delete_template(store: Store, name: str) -> None:
    store.execute_write("DELETE FROM saved_template WHERE name = $name", name=name)
