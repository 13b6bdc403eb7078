from psycopg.conninfo import conninfo_to_dict, make_conninfo

import sqlmine
from harness import servers


class DatabaseFixture:
    """A connection whose search_path is schema, and the notices that it has received."""

    def __init__(self, dsn, schema="public"):
        self.schema = schema
        self.dsn = make_conninfo(dsn, options=f"-c search_path={schema}")
        self.notices = []
        self.db = sqlmine.connect(self.dsn, on_notice=self.notices.append)
        self.execute = self.db.execute

    @property
    def warnings(self):
        """The messages of the notices with is_advice set, joined by newlines."""
        return "\n".join(notice.message for notice in self.notices if notice.is_advice)

    def fetch_value(self, query, parameters=None):
        return self.execute(query, parameters)[0][0]

    def create_table(self, name, columns, rows):
        self.execute(f"DROP TABLE IF EXISTS {name} CASCADE")
        self.execute(f"CREATE TABLE {name} ({columns})")
        with self.db.session.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def create_baskets(self, baskets, item_type="text", name="source"):
        rows = ((basket_id, item) for basket_id, basket in enumerate(baskets) for item in basket or [None])
        self.create_table(name, f"basket integer, item {item_type}", rows)

    def set_counting_method(self, counting):
        self.execute("SELECT set_config('sqlmine.counting', %s, false)", [counting or ""])

    def _call_miner(self, method, baskets, options):
        self.set_counting_method(options.pop("counting", None))
        if baskets is not None:
            is_numeric = any(isinstance(item, int) for basket in baskets for item in basket)
            self.create_baskets(baskets, "integer" if is_numeric else "text")
        return method(
            **{"source": "source", "output": "o", "basket": "basket", "item": "item", "replace": True} | options
        )

    def mine_itemsets(self, baskets=None, **options):
        return self._call_miner(self.db.mine_itemsets, baskets, options)

    def mine_rules(self, baskets=None, **options):
        return self._call_miner(self.db.mine_rules, baskets, options)

    def list_tables(self):
        """Return the names of the tables and views in self.schema and in the session's temporary schema."""
        return {
            row.relname
            for row in self.execute(
                "SELECT relname FROM pg_class WHERE relnamespace IN (%s::regnamespace, pg_my_temp_schema()) "
                "AND relkind IN ('r', 'v')",
                [self.schema],
            )
        }


def set_database_settings(admin_dsn, **settings):
    """Set sqlmine's named settings for all later sessions of a database, also those on Citus workers."""
    name = conninfo_to_dict(admin_dsn)["dbname"]
    for setting, value in settings.items():
        servers.run_sql(admin_dsn, f"ALTER DATABASE {name} SET sqlmine.{setting} = '{value}'")


def create_configured_database(server, **settings):
    """Return a DatabaseFixture on a new database that has sqlmine and these named settings."""
    dsn, admin_dsn = server.create_database()
    set_database_settings(admin_dsn, **settings)
    database = DatabaseFixture(dsn)
    database.db.install()
    return database
