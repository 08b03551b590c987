"""Every operation that Tablestore's Python SDK has for wide-column tables. python.js runs it."""

import json
import os
import time
import unittest

import tablestore as ots
from tablestore import ComparatorType as Is

INVALID = (400, "OTSParameterInvalid")
FIRST = [("p", ots.INF_MIN), ("id", ots.INF_MIN)]
LAST = [("p", ots.INF_MAX), ("id", ots.INF_MAX)]
IGNORE = ots.Condition(ots.RowExistenceExpectation.IGNORE)
EXISTS = ots.Condition(ots.RowExistenceExpectation.EXPECT_EXIST)


def connect(secret):
    return ots.OTSClient(
        os.environ["ENDPOINT"],
        os.environ["ACCOUNT"],
        secret,
        "local",
        region=os.environ["REGION"] or None,
        retry_policy=ots.NoRetryPolicy(),
    )


client = connect(os.environ["KEY"])


def key(number):
    return [("p", "a"), ("id", number)]


def columns(row):
    return row and {cell[0]: cell[1] for cell in row.attribute_columns}


def units(consumed):
    return consumed.read, consumed.write


class Case(unittest.TestCase):
    table = "python"

    def create(self, *, id_option=(), defined=None, indexes=None, **options):
        meta = ots.TableMeta(self.table, [("p", "STRING"), ("id", "INTEGER", *id_option)], defined)
        throughput = ots.ReservedThroughput(ots.CapacityUnit(0, 0))
        client.create_table(meta, ots.TableOptions(**options), throughput, indexes)
        self.addCleanup(client.delete_table, self.table)

    def put(self, number, **values):
        return client.put_row(self.table, ots.Row(key(number), list(values.items())))[0]

    def get(self, number, **options):
        return columns(client.get_row(self.table, key(number), **options)[1])

    def ids(self, **options):
        rows = client.get_range(self.table, ots.Direction.FORWARD, FIRST, LAST, **options)[2]
        return [row.primary_key[1][1] for row in rows]

    def refused(self, expected, function, *arguments, **options):
        with self.assertRaises(ots.OTSServiceError) as caught:
            function(*arguments, **options)
        self.assertEqual((caught.exception.http_status, caught.exception.code), expected)
        return caught.exception.message


class Tables(Case):
    def test_wrong_secret(self):
        self.refused((403, "OTSAuthFailed"), connect("wrong").list_table)

    def test_unsupported_operation(self):
        message = self.refused((400, "OTSUnsupportOperation"), client.list_timeseries_table)
        self.assertIn("ListTimeseriesTable", message)

    def test_life_of_a_table(self):
        self.refused((404, "OTSObjectNotExist"), client.describe_table, self.table)
        self.create(defined=[("n", "INTEGER")], max_version=2)
        self.refused((409, "OTSObjectAlreadyExist"), self.create)
        self.assertIn(self.table, client.list_table())
        client.update_table(self.table, ots.TableOptions(90000, 5), ots.ReservedThroughput(ots.CapacityUnit(1, 2)))
        found = client.describe_table(self.table)
        self.assertEqual(found.table_meta.schema_of_primary_key, [("p", "STRING"), ("id", "INTEGER")])
        self.assertEqual(found.table_meta.defined_columns, [("n", "INTEGER")])
        self.assertEqual((found.table_options.time_to_live, found.table_options.max_version), (90000, 5))
        self.assertEqual(units(found.reserved_throughput_details.capacity_unit), (1, 2))

    def test_secondary_indexes(self):
        local = ots.SecondaryIndexMeta("python_local", ["p", "n"], [], ots.SecondaryIndexType.LOCAL_INDEX)
        self.create(defined=[("n", "INTEGER"), ("s", "STRING")], indexes=[local])
        self.put(1, n=9, s="x")
        self.put(2, n=3, s="y")
        client.create_secondary_index(self.table, ots.SecondaryIndexMeta("python_global", ["n"], ["s"]), True)
        ends = [("n", ots.INF_MIN), *FIRST], [("n", ots.INF_MAX), *LAST]
        rows = client.get_range("python_global", ots.Direction.FORWARD, *ends)[2]
        self.assertEqual([(row.primary_key[0][1], columns(row)) for row in rows], [(3, {"s": "y"}), (9, {"s": "x"})])
        client.delete_secondary_index(self.table, "python_global")
        [left] = client.describe_table(self.table).secondary_indexes
        self.assertEqual((left.primary_key_names, left.index_type), (["p", "n", "id"], local.index_type))


class Rows(Case):
    def test_values_and_units(self):
        self.create()
        values = {"b": bytearray(b"\0\xff"), "d": -0.5, "f": False, "n": -(2**63), "s": "表" * 2000}
        self.assertEqual(units(self.put(1, **values)), (0, 2))
        consumed, row, _ = client.get_row(self.table, key(1))
        self.assertEqual((units(consumed), row.primary_key, columns(row)), ((2, 0), key(1), values))
        edits = {"PUT": [("s", "x")], "DELETE_ALL": ["b", "n"], "INCREMENT": [("count", 4)]}
        self.assertEqual(units(client.update_row(self.table, ots.Row(key(1), edits), EXISTS)[0]), (1, 1))
        self.assertEqual(self.get(1), {"count": 4, "d": -0.5, "f": False, "s": "x"})
        self.assertEqual(units(client.delete_row(self.table, ots.Row(key(1)), IGNORE)[0]), (0, 1))
        self.assertIsNone(self.get(1))
        message = self.refused((403, "OTSConditionCheckFail"), client.delete_row, self.table, ots.Row(key(1)), EXISTS)
        self.assertEqual(message, "Condition check failed.")
        self.refused((400, "OTSInvalidPK"), client.get_row, self.table, [("p", "a")])
        self.refused(INVALID, self.put, 1, d=float("nan"))

    def test_versions(self):
        self.create(max_version=3)
        now = int(time.time() * 1000)
        client.put_row(self.table, ots.Row(key(1), [("v", age, now - age) for age in (1, 2, 3)]))
        client.update_row(self.table, ots.Row(key(1), {"DELETE": [("v", None, now - 1)]}), IGNORE)
        cells = client.get_row(self.table, key(1), max_version=9)[1].attribute_columns
        self.assertEqual(cells, [("v", 2, now - 2), ("v", 3, now - 3)])
        self.assertEqual(self.get(1, max_version=None, time_range=now - 3), {"v": 3})
        self.refused(INVALID, self.get, 1, max_version=None)

    def test_auto_increment(self):
        self.create(id_option=[ots.PK_AUTO_INCR])
        row = ots.Row(key(ots.PK_AUTO_INCR), [("n", 1)])
        assigned = [client.put_row(self.table, row, return_type=ots.ReturnType.RT_PK)[1] for _ in range(2)]
        self.assertEqual([row.primary_key[1][1] for row in assigned], self.ids())

    def test_ranges_and_filters(self):
        self.create()
        for number, text in enumerate(["size:5", "size:12", "none"]):
            self.put(number, text=text)
        self.put(3, other=1)
        consumed, following, rows, _ = client.get_range(self.table, ots.Direction.BACKWARD, LAST, FIRST, limit=3)
        self.assertEqual((units(consumed), following, len(rows)), ((1, 0), key(0), 3))
        self.assertEqual(self.ids(column_filter=ots.SingleColumnCondition("text", "none", Is.EQUAL)), [2, 3])

        def extracting(comparator, value, cast):
            rule = ots.RegexRule(r"size:(\d+)", cast)
            return self.ids(column_filter=ots.SingleColumnRegexCondition("text", comparator, value, rule))

        self.assertEqual(extracting(Is.GREATER_THAN, 6, ots.CastType.VT_INTEGER), [1])
        self.assertEqual(extracting(Is.LESS_THAN, 5.5, ots.CastType.VT_DOUBLE), [0])
        self.assertEqual(extracting(Is.GREATER_THAN, "2", ots.CastType.VT_STRING), [0])
        self.assertEqual(extracting(Is.EXIST, None, ots.CastType.VT_STRING), [0, 1])
        self.assertEqual(extracting(Is.NOT_EXIST, None, ots.CastType.VT_STRING), [2])

    def test_batches(self):
        self.create()
        items = [
            ots.PutRowItem(ots.Row(key(1), [("n", 1)]), IGNORE),
            ots.UpdateRowItem(ots.Row(key(2), {"PUT": [("n", 2)]}), IGNORE),
            ots.DeleteRowItem(ots.Row(key(3)), EXISTS),
        ]
        writes = ots.BatchWriteRowRequest()
        writes.add(ots.TableInBatchWriteRowItem(self.table, items))
        written = client.batch_write_row(writes)
        self.assertEqual([units(it.consumed) for it in written.get_succeed_of_put()], [(0, 1)])
        self.assertEqual([it.error_code for it in written.get_failed_of_delete()], ["OTSConditionCheckFail"])
        gets = ots.BatchGetRowRequest()
        gets.add(ots.TableInBatchGetRowItem(self.table, [key(2), key(3), key(1)], max_version=1))
        found = client.batch_get_row(gets).get_result_by_table(self.table)
        self.assertEqual([columns(it.row) for it in found], [{"n": 2}, None, {"n": 1}])

    def test_transactions(self):
        self.create()
        for end, expected in [(client.abort_transaction, None), (client.commit_transaction, {"n": 1})]:
            within = client.start_local_transaction(self.table, [("p", "a")])
            client.put_row(self.table, ots.Row(key(1), [("n", 1)]), transaction_id=within)
            self.assertEqual((self.get(1, transaction_id=within), self.get(1)), ({"n": 1}, None))
            self.refused((409, "OTSRowOperationConflict"), self.put, 2, n=2)
            end(within)
            self.assertEqual(self.get(1), expected)
            self.refused((400, "OTSSessionNotExist"), end, within)

    def test_sql(self):
        self.create()
        self.put(1, s="é", d=2.0, f=True, b=bytearray(b"\1\2"))
        self.put(2, d=0.5)
        client.exe_sql_query(
            "CREATE TABLE python (p VARCHAR(1024), id BIGINT, s MEDIUMTEXT, d DOUBLE, f BOOL, b MEDIUMBLOB,"
            " PRIMARY KEY (p, id))"
        )
        rows, [(table, consumed)], _ = client.exe_sql_query("SELECT id, s, d, f, b FROM python")
        first = {"id": 1, "s": "é", "d": 2.0, "f": True, "b": b"\1\2"}
        self.assertEqual([columns(row) for row in rows], [first, {"id": 2, "s": None, "d": 0.5, "f": None, "b": None}])
        self.assertEqual((table, units(consumed)), (self.table, (1, 0)))
        self.refused(INVALID, client.exe_sql_query, "SELECT * FROM unmapped")


class Search(Case):
    def setUp(self):
        kinds, sortable = ots.FieldType, {"index": True, "enable_sort_and_agg": True}
        vector = ots.VectorOptions(ots.VectorDataType.VD_FLOAT_32, ots.VectorMetricType.VM_COSINE, 2)
        inner = [ots.FieldSchema("size", kinds.LONG, **sortable)]
        fields = [
            ots.FieldSchema("n", kinds.LONG, **sortable),
            ots.FieldSchema("kind", kinds.KEYWORD, **sortable),
            ots.FieldSchema("text", kinds.TEXT, index=True, enable_highlighting=True),
            ots.FieldSchema("shape", kinds.VECTOR, index=True, vector_options=vector),
            ots.FieldSchema("box", kinds.JSON, sub_field_schemas=inner, json_type=ots.JsonType.OBJECT_JSON),
            ots.FieldSchema("parts", kinds.NESTED, sub_field_schemas=inner),
        ]
        self.create(allow_update=False)
        client.create_search_index(self.table, "main", ots.SearchIndexMeta(fields))
        self.addCleanup(client.delete_search_index, self.table, "main")
        for n, text in enumerate(["red pump", "red valve", "blue pump", "hose"]):
            box, parts = json.dumps({"size": n}), json.dumps([{"size": 9}, {"size": n}])
            self.put(n, n=n * n, kind="ab"[n // 3], text=text, shape=f"[1,{n}]", box=box, parts=parts)

    def search(self, query=ots.MatchAllQuery(), **options):
        return client.search(self.table, "main", ots.SearchQuery(query, **options))

    def found(self, query, **options):
        return [row[0][1][1] for row in self.search(query, **options).rows]

    def test_life_of_an_index(self):
        self.assertEqual(client.list_search_index(self.table), [(self.table, "main")])
        client.update_search_index(self.table, "main", ots.SearchIndexMeta(None, time_to_live=90000))
        meta, state = client.describe_search_index(self.table, "main")
        self.assertEqual((meta.time_to_live, meta.fields[3].vector_options.dimension), (90000, 2))
        self.assertEqual(state.sync_phase, ots.SyncPhase.INCR)
        self.refused((400, "OTSMetaNotMatch"), client.compute_splits, self.table, "absent")

    def test_queries(self):
        words = [ots.MatchQuery("text", word) for word in ("red", "pump", "hose")]
        self.assertEqual(self.found(ots.BoolQuery(should_queries=words, minimum_should_match="67%")), [0])
        self.assertEqual(self.found(ots.DisMaxQuery(words[:2], tie_breaker=0.5)), [0, 1, 2])
        self.assertEqual(self.found(ots.RangeQuery("box.size", 1, 3)), [1, 2])
        self.assertEqual(self.found(ots.KnnVectorQuery("shape", 2, [0.0, 1.0]), limit=2), [3, 2])
        self.refused((400, "OTSUnsupportOperation"), self.search, ots.MatchPhraseQuery("text", "red pump", slop=1))

    def test_pages(self):
        every = ots.NestedFilter("parts", ots.MatchAllQuery())
        order = ots.Sort([ots.FieldSort("parts.size", ots.SortOrder.DESC, ots.SortMode.MIN, every)])
        first = self.search(sort=order, limit=3, get_total_count=True)
        self.assertEqual((first.total_count, len(first.rows)), (4, 3))
        self.assertEqual(self.found(ots.MatchAllQuery(), next_token=first.next_token), [0])

    def test_highlights_and_inner_hits(self):
        highlight = ots.Highlight([ots.HighlightParameter("text")])
        [hit] = self.search(ots.MatchQuery("text", "valve"), highlight=highlight).search_hits
        self.assertEqual(list(hit.highlight_result.highlight_fields[0].field_fragments), ["red <em>valve</em>"])
        query = ots.NestedQuery("parts", ots.TermQuery("parts.size", 2), inner_hits=ots.InnerHits(None, 0, 5, None))
        [hit] = self.search(query).search_hits
        self.assertEqual([it.nested_doc_offset for it in hit.search_inner_hits[0].search_hits], [1])

    def test_aggregations(self):
        metrics = [ots.Min("n"), ots.Max("n"), ots.Sum("n"), ots.Avg("n"), ots.Count("n"), ots.DistinctCount("kind")]
        self.assertEqual([it.value for it in self.search(aggs=metrics).agg_results], [0, 9, 14, 3.5, 4, 2])
        groupings = [
            ots.GroupByField("kind", sub_aggs=[ots.Percentiles("n", [50])]),
            ots.GroupByRange("n", [(0, 4), (4, 99)]),
            ots.GroupByHistogram("n", 3, ots.FieldRange(0, 10)),
            ots.GroupByComposite([ots.GroupByField("kind")]),
        ]
        kinds, ranges, histogram, composite = [it.items for it in self.search(group_bys=groupings).group_by_results]
        self.assertEqual([(it.key, it.sub_aggs[0].value[0].value) for it in kinds], [("a", 1), ("b", 9)])
        self.assertEqual([it.row_count for it in ranges], [2, 2])
        self.assertEqual([(it.key, it.value) for it in histogram], [(0, 2), (3, 1), (6, 0), (9, 1)])
        self.assertEqual([(list(it.keys), it.row_count) for it in composite], [(["a"], 3), (["b"], 1)])

    def test_parallel_scan(self):
        splits, found = client.compute_splits(self.table, "main"), []
        for part in range(splits.splits_size):
            scan = ots.ScanQuery(ots.MatchAllQuery(), 10, None, part, splits.splits_size)
            found += client.parallel_scan(self.table, "main", scan, splits.session_id).rows
        self.assertEqual(sorted(row[0][1][1] for row in found), [0, 1, 2, 3])


unittest.main()
