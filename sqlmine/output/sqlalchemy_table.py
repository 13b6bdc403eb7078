"""Exposes a relation as a SQLAlchemy selectable."""

from typing import Any

import sqlalchemy
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.base import ischema_names

from sqlmine.tables import Relation


def build_sqlalchemy_table(table: Relation) -> sqlalchemy.Table | sqlalchemy.Subquery:

    def build_column(name: str, type_name: str) -> sqlalchemy.Column[Any]:
        element_type: Any = ischema_names.get(type_name.removesuffix("[]"), sqlalchemy.Text)
        return sqlalchemy.Column(name, postgresql.ARRAY(element_type) if type_name.endswith("[]") else element_type)

    columns = [build_column(*name_and_type) for name_and_type in table.columns.items()]
    if table.name.startswith("("):
        return sqlalchemy.text(table.name[1:-1].replace(":", r"\:")).columns(*columns).subquery()
    with table.session.open_transaction():
        schema, name = table.session.fetch_value("SELECT parse_ident(%s)", [table.name])
    return sqlalchemy.Table(name, sqlalchemy.MetaData(), *columns, schema=schema, info={"origin": table.origin})
