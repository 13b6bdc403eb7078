"""The Python interface. Each mining method calls the SQL routine of the same name."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self, Unpack

from psycopg import sql

from sqlmine import install
from sqlmine.connections import Target, open_session
from sqlmine.errors import Error, InvalidOptionError, OutputConflictError
from sqlmine.options import (
    AssignOptions,
    AttributeOptions,
    BundleOptions,
    ClusterOptions,
    CompareOptions,
    DensityOptions,
    DeriveOptions,
    EvaluateOptions,
    FunnelOptions,
    ItemizeOptions,
    Items,
    ItemsetOptions,
    LoadOptions,
    NegativeOptions,
    PatternOptions,
    PrepareOptions,
    RecommendOptions,
    RelatedOptions,
    RuleBasketOptions,
    RuleOptions,
    RuleOrAttributeOptions,
    SegmentChangeOptions,
    SegmentOptions,
    SequenceOptions,
    SketchOptions,
    SubstituteOptions,
    TaxonomyOptions,
    TransitionOptions,
)
from sqlmine.private_outputs import DEFAULT_OUTPUT, PrivateOutputs
from sqlmine.results import Result, ResultTable
from sqlmine.routine_caller import RoutineCaller
from sqlmine.session import Notice, Parameters, Session, build_literal, build_routine_call, log_notice
from sqlmine.signatures import expand_options
from sqlmine.sources import Data, Source, get_query_text
from sqlmine.tables import build_table_name, create_row_factory

if TYPE_CHECKING:
    import sqlalchemy

__all__ = ["Database", "Notice", "Result", "ResultTable", "connect"]

Model = str | ResultTable | Result
"""A result table, its name, or the result that contains it."""
Output = str | Result
"""The output of an earlier run, or its result."""


def connect(target: Target = None, *, on_notice: Callable[[Notice], None] = log_notice) -> "Database":
    """Connect to a DSN, or borrow a psycopg connection or a SQLAlchemy engine or connection.

    With no target this uses SQLMINE_DSN or, if it is unset, the embedded server. On a borrowed connection,
    work joins the caller's transaction, and the caller commits.
    """
    return Database(target, on_notice)


class Database:
    def __init__(self, target: Target, on_notice: Callable[[Notice], None]) -> None:
        with ExitStack() as resources:
            self.session, self.embedded_dsn = open_session(target, on_notice, resources)
            self._private_outputs = PrivateOutputs(self.session)
            self._caller = RoutineCaller(self.session, self._private_outputs, self._choose_output)
            if self.embedded_dsn:
                install.set_up_embedded(self.session)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release what `connect` opened. A borrowed connection stays open, and so do its results with no output."""
        if not self.session.is_borrowed and self._private_outputs.has_outputs():
            # If the connection is lost, a later run drops them.
            with suppress(Error), self.session.open_transaction():
                self._private_outputs.drop_all_outputs()
        self._resources.close()

    def install(self) -> None:
        """Install sqlmine in this database, or upgrade it."""
        install.install(self.session)

    def uninstall(self) -> None:
        """Remove sqlmine's routines and its run log. Result tables stay."""
        with self.session.open_transaction():
            if self._private_outputs.has_outputs():
                self._private_outputs.drop_all_outputs()
            install.uninstall(self.session)
        self._caller.is_installation_checked = False

    def execute(self, statement: "str | sqlalchemy.ClauseElement", parameters: Parameters = None) -> list[Any]:
        """Run SQL text or a SQLAlchemy statement, and return its rows as named tuples."""
        if not isinstance(statement, str):
            from sqlmine.sqlalchemy_statements import compile_with_parameters

            statement, parameters = compile_with_parameters(statement, parameters)
        with self.session.open_transaction():
            cursor = self.session.execute(statement, parameters)
            if cursor.description is None:
                return []
            return list(map(create_row_factory(cursor), cursor))

    @expand_options
    def load(self, data: Data, table: str, **options: Unpack[LoadOptions]) -> int:
        """Load a file, a frame, a list of lists or a SQLAlchemy select into a new table. Returns its row count."""
        from sqlmine.loading import loader

        with self.session.open_transaction():
            query = get_query_text(data)
            return (
                loader.load_query(self.session, query, table, options)
                if query
                else loader.load_data(self.session, data, table, options)
            )

    @expand_options
    def prepare_baskets(
        self, source: Source = None, output: str | None = None, **options: Unpack[PrepareOptions]
    ) -> Result:
        """Read a source once. The result's `prepared` table is a faster source for the basket routines."""
        return self._caller.run_procedure("prepare_baskets", source, output, options)

    @expand_options
    def mine_itemsets(
        self, source: Source = None, output: str | None = None, **options: Unpack[ItemsetOptions]
    ) -> Result:
        """Find frequent itemsets."""
        return self._caller.run_procedure("mine_itemsets", source, output, options)

    @expand_options
    def mine_rules(
        self, source: Source = None, output: str | None = None, **options: Unpack[RuleOrAttributeOptions]
    ) -> Result:
        """Find association rules. With `target` or `attributes`, the source is a wide table."""
        if any(options.get(name) is not None for name in AttributeOptions.__annotations__):
            return self._mine_attribute_rules(source, output, options)
        return self._caller.run_procedure("mine_rules", source, output, options)

    def _mine_attribute_rules(self, source: Source, output: str | None, options: Mapping[str, Any]) -> Result:
        if conflicts := [name for name in ("basket", "item", "label", "group_by", "period") if options.get(name)]:
            raise InvalidOptionError(
                f"{conflicts[0]} applies to a table with one row per item, and attributes to a wide table",
                "Omit one of them.",
            )
        itemize_options = {name: options[name] for name in options.keys() & ItemizeOptions.__annotations__.keys()}
        rule_options = {name: options[name] for name in options.keys() - itemize_options.keys()}
        itemize_options["replace"] = rule_options["replace"] = output is None or options.get("replace")
        with self.session.open_transaction():
            prefix = self._choose_output(self.session, output)
            try:
                items = self.itemize(
                    source, prefix and build_table_name(prefix, "itemized"), **itemize_options
                ).itemized
            except OutputConflictError as error:
                if not (ddl := re.search(r"(?ms)^CREATE TABLE .*\);$", error.hint or "")):
                    raise
                # A subscriber needs the rules' tables too. The next call fails with the DDL of both steps.
                self.session.execute("SELECT pg_catalog.set_config('sqlmine.subscriber_ddl', %s, true)", [ddl[0]])
                items = ResultTable(self.session, "(SELECT 0 AS basket, ''::text AS item WHERE false)")
            return self.mine_rules(items, output, basket="basket", item="item", **rule_options)

    @expand_options
    def find_segments(
        self, source: Source = None, output: str | None = None, **options: Unpack[SegmentOptions]
    ) -> Result:
        """Find the segments of a table in which `target` is highest or lowest."""
        return self._caller.run_procedure("find_segments", source, output, options)

    @expand_options
    def compare_segments(
        self, source: Source = None, output: str | None = None, **options: Unpack[SegmentChangeOptions]
    ) -> Result:
        """Find the segments in which `target` changed most unlike the rest, between two periods or groups."""
        return self._caller.run_procedure("compare_segments", source, output, options)

    @expand_options
    def derive_rules(self, output: Output, **options: Unpack[DeriveOptions]) -> Result:
        """Derive rules from the itemsets that an earlier run stored, without reading its source."""
        return self._caller.run_procedure("derive_rules", None, output, options, stored_kind="itemsets")

    @expand_options
    def mine_negative_rules(
        self, source: Source = None, output: str | None = None, **options: Unpack[NegativeOptions]
    ) -> Result:
        """Find the items that are absent, or rare, in the baskets of an itemset."""
        return self._caller.run_procedure("mine_negative_rules", source, output, options)

    @expand_options
    def mine_sequences(
        self, source: Source = None, output: str | None = None, **options: Unpack[SequenceOptions]
    ) -> Result:
        """Find sequential patterns, and the rules from a pattern's prefix to its last element."""
        return self._caller.run_procedure("mine_sequences", source, output, options)

    @expand_options
    def count_transitions(
        self, source: Source = None, output: str | None = None, **options: Unpack[TransitionOptions]
    ) -> Result:
        """Count which item comes next after each item, with the starts and ends of the sequences."""
        return self._caller.run_procedure("count_transitions", source, output, options)

    @expand_options
    def compute_funnel(
        self, source: Source = None, output: str | None = None, **options: Unpack[FunnelOptions]
    ) -> Result:
        """Count the sequences that reach each of `steps`, in order."""
        return self._caller.run_procedure("compute_funnel", source, output, options)

    @expand_options
    def pattern_sequences(self, output: Output, source: Source = None, **options: Unpack[PatternOptions]) -> Result:
        """List the sequences that contain a pattern of this output."""
        pattern = options.get("pattern")
        serialized_pattern = {"pattern": json.dumps(pattern, default=str)} if isinstance(pattern, list) else {}
        return self._caller.run_procedure(
            "pattern_sequences", source, output, {**options, **serialized_pattern}, stored_kind="sequences"
        )

    @expand_options
    def dbscan(self, source: Source = None, output: str | None = None, **options: Unpack[ClusterOptions]) -> Result:
        """Find clusters of points, and the noise between them."""
        return self._caller.run_procedure("dbscan", source, output, options)

    @expand_options
    def suggest_eps(self, source: Source = None, **options: Unpack[DensityOptions]) -> float:
        """Suggest an eps for `dbscan`, from the knee of a sample's k-distance curve."""
        return float(next(iter(self._caller.call_function("suggest_eps", source, options)))[0])

    @expand_options
    def assign_clusters(
        self, model: Model, source: Source = None, output: str | None = None, **options: Unpack[AssignOptions]
    ) -> Result:
        """Label new points with the clusters of an earlier run, identified by its table of points."""
        return self._caller.run_procedure("assign_clusters", source, output, {"model": model, **options})

    @expand_options
    def sketch(self, source: Source = None, **options: Unpack[SketchOptions]) -> dict[str, Any]:
        """Reduce a column to k numbers, which `correlate` can compare with another site's."""
        return dict(next(iter(self._caller.call_function("sketch", source, options)))[0])

    def correlate(self, a: dict[str, Any], b: dict[str, Any]) -> ResultTable:
        """Estimate the correlation and the inner product of two sketched columns, with bounds on their errors."""
        return self._caller.call_function("correlate", None, {"a": a, "b": b})

    @expand_options
    def make_taxonomy(
        self, source: Source = None, output: str | None = None, **options: Unpack[TaxonomyOptions]
    ) -> Result:
        """Convert a table of products and their categories to (child, parent)."""
        return self._caller.run_procedure("make_taxonomy", source, output, options)

    @expand_options
    def itemize(self, source: Source = None, output: str | None = None, **options: Unpack[ItemizeOptions]) -> Result:
        """Convert the columns of a wide table to a table of (basket, item), named by the output."""
        return self._caller.run_procedure("itemize", source, output, options)

    def refresh(self, output: Output = DEFAULT_OUTPUT) -> Result:
        """Bring prepared baskets, or the tables of a run with `period`, up to date with the source."""
        stored_kind = "prepared" if self._private_outputs.find_latest_output("prepared") else "itemsets"
        return self._caller.run_procedure("refresh", None, output, {}, stored_kind=stored_kind)

    def drop_run(self, output: Output) -> None:
        """Drop an output's tables, its `refresh` state, and its run log entries."""
        with self.session.open_transaction():
            if not (output == DEFAULT_OUTPUT and self._private_outputs.drop_latest_outputs()):
                self._caller.call_procedure("drop_run", {"output": getattr(output, "output", output)})

    @expand_options
    def explain(self, source: Source = None, **options: Unpack[RuleOptions]) -> dict[str, str]:
        """Return the plan of `mine_rules`, and its result size as estimated from a sample."""
        return dict(iter(self.explain_as_table(source, **options)))

    @expand_options
    def explain_as_table(self, source: Source = None, **options: Unpack[RuleOptions]) -> ResultTable:
        """Like `explain`, as rows of (property, value)."""
        return self._caller.call_function("explain", source, options)

    @expand_options
    def related_items(
        self, source: Source = None, output: str | None = None, **options: Unpack[RelatedOptions]
    ) -> Result:
        """Rank the co-occurring items of every item, for a "bought together" list."""
        return self._caller.run_procedure("related_items", source, output, options)

    @expand_options
    def find_substitutes(
        self, source: Source = None, output: str | None = None, **options: Unpack[SubstituteOptions]
    ) -> Result:
        """Find the items that the same customers buy instead of each other."""
        return self._caller.run_procedure("find_substitutes", source, output, options)

    @expand_options
    def compare(self, source: Source = None, output: str | None = None, **options: Unpack[CompareOptions]) -> Result:
        """Find the itemsets whose support differs between two groups, sources or runs."""
        return self._caller.run_procedure("compare", source, output, options)

    @expand_options
    def bundles(self, rules: Model, source: Source = None, **options: Unpack[BundleOptions]) -> ResultTable:
        """Return one row for each bundle of associated items in `rules`, strongest first.

        Revenue and customers come from the source: the table that was mined, unless `source` is set.
        """
        return self._caller.call_function("bundles", source, {"rules": rules, **options})

    @expand_options
    def rule_baskets(self, output: Output, source: Source = None, **options: Unpack[RuleBasketOptions]) -> Result:
        """List the baskets that support a rule of this output, and those that violate it."""
        return self._caller.run_procedure("rule_baskets", source, output, options, stored_kind="rules")

    def recommend(
        self, model: Model, basket: Iterable[object], per_basket: int | None = None, group_values: Items | None = None
    ) -> ResultTable:
        """Return the top-ranked items that are not in `basket`, or the next events after a history in order."""
        items = [basket] if isinstance(basket, str) else list(basket)
        table = self._caller.resolve_table(model)
        with table.open_read_transaction():
            self._caller.check_installation()
            # An untyped literal would make the recommended items text.
            item_type = table.columns.get("antecedent", table.columns.get("item", "text") + "[]")
            has_labels = bool(table.columns.keys() & {"item_label", "consequent_label"})
            if item_type == "jsonb":  # sequential rules, whose items have no declared type
                item_type = "bigint[]" if items and all(isinstance(item, int) for item in items) else "text[]"
                has_labels = "label" in table.metadata.get("options", {})
        typed_items = sql.SQL("{}::{}").format(
            build_literal(items), sql.SQL(item_type if item_type.endswith("[]") else "text[]")
        )
        arguments = {"model": table.name, "basket": typed_items, "per_basket": per_basket, "group_values": group_values}
        columns = "item, rank, confidence, lift, because" + ", item_label" * has_labels
        rows = table.derive_relation(f"SELECT {columns} FROM {build_routine_call('recommend', arguments).as_string()}")
        if group_values is None:
            return rows
        # Reading the rows now delivers the notice about an unknown group.
        with self.session.forward_notices():
            return rows.materialize_rows()

    @expand_options
    def recommend_baskets(
        self, model: Model, source: Source = None, output: str | None = None, **options: Unpack[RecommendOptions]
    ) -> Result:
        """Recommend items for every basket of a source."""
        return self._caller.run_procedure("recommend_baskets", source, output, {"model": model, **options})

    def index_rules(self, rules: Model) -> None:
        """Index a table of rules for `recommend`."""
        with self.session.open_transaction(), ExitStack() as stack:
            self._caller.call_procedure("index_rules", self._caller.resolve_arguments({"rules": rules}, stack))

    @expand_options
    def evaluate(self, model: Model, source: Source = None, **options: Unpack[EvaluateOptions]) -> ResultTable:
        """Measure a model's hit rate on held-out baskets, against the baseline of the most frequent items."""
        return self._caller.call_function("evaluate", source, {"model": model, **options})

    # Static, because a bound method would create a reference cycle that delays the release of the connection.
    @staticmethod
    def _choose_output(session: Session, output: str | None) -> str | None:
        """Return the output to write. None selects a private output."""
        return output
